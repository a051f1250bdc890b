;@ run: k/1 (0) = 5 6 5 7
@a = addrspace(1) global { i8*, i64 } { i8* addrspacecast (i8 addrspace(1)* bitcast ({ i8*, i64 } addrspace(1)* @b to i8 addrspace(1)*) to i8*), i64 6 }
@b = internal addrspace(1) global { i8*, i64 } { i8* addrspacecast (i8 addrspace(1)* bitcast ({ i8*, i64 } addrspace(1)* @a to i8 addrspace(1)*) to i8*), i64 5 }
@ring = addrspace(1) global { i8*, i64 } { i8* addrspacecast (i8 addrspace(1)* bitcast ({ i8*, i64 } addrspace(1)* @ring to i8 addrspace(1)*) to i8*), i64 7 }
; Follows a node's pointer, and writes down the value of the node that it leads to.
define internal { i8*, i64 }* @follow({ i8*, i64 }* %node, i64* %out, i64 %at) {
  %link = getelementptr { i8*, i64 }, { i8*, i64 }* %node, i64 0, i32 0
  %raw = load i8*, i8** %link
  %next = bitcast i8* %raw to { i8*, i64 }*
  %field = getelementptr { i8*, i64 }, { i8*, i64 }* %next, i64 0, i32 1
  %value = load i64, i64* %field
  %slot = getelementptr i64, i64* %out, i64 %at
  store i64 %value, i64* %slot
  ret { i8*, i64 }* %next
}
define void @k(i64* %out, i64 %x) {
  %a = addrspacecast { i8*, i64 } addrspace(1)* @a to { i8*, i64 }*
  %one = call { i8*, i64 }* @follow({ i8*, i64 }* %a, i64* %out, i64 0)
  %two = call { i8*, i64 }* @follow({ i8*, i64 }* %one, i64* %out, i64 1)
  %three = call { i8*, i64 }* @follow({ i8*, i64 }* %two, i64* %out, i64 2)
  %ring = addrspacecast { i8*, i64 } addrspace(1)* @ring to { i8*, i64 }*
  %same = call { i8*, i64 }* @follow({ i8*, i64 }* %ring, i64* %out, i64 3)
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i64*, i64)* @k, !"kernel", i32 1}
