;@ backend: llvm
;@ error: unsupported-operation
;@ says: PTX cannot express the initializer of `low`
@target = global i64 0
@low = global i32 ptrtoint (ptr @target to i32)
