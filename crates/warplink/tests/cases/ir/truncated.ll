;@ error: damaged-input
;@ says: truncated.ll:3
define void @k(i32* %p) {
  store i32 1, i32* %p
