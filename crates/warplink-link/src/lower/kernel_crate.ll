; The part of the `warplink-kernel` crate's runtime that `kernel_crate.rs` does not generate.

declare void @llvm.trap()
declare void @llvm.nvvm.barrier0()
declare i32 @llvm.nvvm.barrier0.popc(i32)
declare void @llvm.nvvm.bar.warp.sync(i32)
declare i32 @llvm.nvvm.vote.ballot.sync(i32, i1)
declare i64 @llvm.nvvm.read.ptx.sreg.clock64()
declare i32 @vprintf(ptr, ptr)

define void @__warplink_kernel_trap() alwaysinline noreturn nounwind {
  call void @llvm.trap()
  unreachable
}

define void @__warplink_kernel_sync_block() alwaysinline convergent nounwind {
  call void @llvm.nvvm.barrier0()
  ret void
}

define i32 @__warplink_kernel_sync_count(i32 %vote) alwaysinline convergent nounwind {
  %count = call i32 @llvm.nvvm.barrier0.popc(i32 %vote)
  ret i32 %count
}

define void @__warplink_kernel_sync_warp() alwaysinline convergent nounwind {
  call void @llvm.nvvm.bar.warp.sync(i32 -1)
  ret void
}

define i32 @__warplink_kernel_sync_ballot(i32 %vote) alwaysinline convergent nounwind {
  %yes = icmp ne i32 %vote, 0
  %lanes = call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, i1 %yes)
  ret i32 %lanes
}

; rustc cannot see through this call, so it never takes the memory for the constant that asks for it.
define ptr @__warplink_kernel_shared(ptr %memory) alwaysinline nounwind {
  ret ptr %memory
}

@__warplink_kernel_dynamic = external addrspace(3) global [0 x i8], align 16

define ptr @__warplink_kernel_dynamic_start() alwaysinline nounwind {
  ret ptr addrspacecast (ptr addrspace(3) @__warplink_kernel_dynamic to ptr)
}

define i32 @__warplink_kernel_dynamic_size() alwaysinline nounwind {
  %size = call i32 asm "mov.u32 $0, %dynamic_smem_size;", "=r"() nounwind readnone
  ret i32 %size
}

@__warplink_kernel_lines = external global ptr, align 8
@panic_is_reported = internal global i32 0, align 4
@panic_text = internal global [256 x i8] zeroinitializer, align 1
@says_place = private unnamed_addr constant [62 x i8] c"block (%u, %u, %u), thread (%u, %u, %u) panicked at %s:%u:%u\0A\00"
@says_text = private unnamed_addr constant [66 x i8] c"block (%u, %u, %u), thread (%u, %u, %u) panicked at %s:%u:%u: %s\0A\00"
@says_bounds = private unnamed_addr constant [122 x i8] c"block (%u, %u, %u), thread (%u, %u, %u) panicked at %s:%u:%u: index out of bounds: the len is %llu but the index is %llu\0A\00"
@says_range = private unnamed_addr constant [83 x i8] c"block (%u, %u, %u), thread (%u, %u, %u) panicked at %s:%u:%u: range out of bounds\0A\00"
; In the order of `Message`.
@panic_formats = private unnamed_addr constant [4 x ptr] [ptr @says_place, ptr @says_text, ptr @says_bounds, ptr @says_range], align 8

; Only the first thread to panic prints. A trap would cut that short, so every thread first waits for
; 20 million cycles, which is about 10 ms. It does not wait for the printer, and so cannot hang.
define void @__warplink_kernel_report(ptr %location, i32 %message, ptr %text, i64 %length, i64 %index) cold noinline noreturn nounwind {
entry:
  %values = alloca [56 x i8], align 8
  %earlier = atomicrmw xchg ptr @panic_is_reported, i32 1 syncscope("device") monotonic, align 4
  %is.first = icmp eq i32 %earlier, 0
  br i1 %is.first, label %read, label %pause

read:
  %file = load ptr, ptr %location, align 8
  %own = getelementptr i8, ptr %location, i64 16
  %key = load i32, ptr %own, align 4
  %own.column = getelementptr i8, ptr %location, i64 20
  %mark = load i32, ptr %own.column, align 4
  %rows = load ptr, ptr @__warplink_kernel_lines, align 8
  %is.stand.in = icmp eq i32 %mark, 0
  br i1 %is.stand.in, label %search, label %found

; The table has a row for the key of every stand-in.
search:
  %row = phi ptr [ %rows, %read ], [ %next.row, %search ]
  %row.key = load i32, ptr %row, align 4
  %row.numbers = getelementptr i8, ptr %row, i64 4
  %next.row = getelementptr i8, ptr %row, i64 12
  %is.row = icmp eq i32 %row.key, %key
  br i1 %is.row, label %found, label %search

found:
  %numbers = phi ptr [ %own, %read ], [ %row.numbers, %search ]
  %line = load i32, ptr %numbers, align 4
  %column.at = getelementptr i8, ptr %numbers, i64 4
  %column = load i32, ptr %column.at, align 4
  %has.text = icmp eq i32 %message, 1
  br i1 %has.text, label %more, label %print

; `%s` needs a zero at the end, which the last byte of the buffer always is.
more:
  %at = phi i64 [ 0, %found ], [ %next.at, %copy ]
  %in.text = icmp ult i64 %at, %length
  %in.buffer = icmp ult i64 %at, 255
  %goes.on = and i1 %in.text, %in.buffer
  br i1 %goes.on, label %copy, label %print

copy:
  %from = getelementptr i8, ptr %text, i64 %at
  %to = getelementptr i8, ptr @panic_text, i64 %at
  %byte = load i8, ptr %from, align 1
  store i8 %byte, ptr %to, align 1
  %next.at = add i64 %at, 1
  br label %more, !llvm.loop !0

print:
  %copied = ptrtoint ptr @panic_text to i64
  %detail = select i1 %has.text, i64 %copied, i64 %length
  %ctaid.x = call i32 @__warplink_kernel_ctaid_x()
  %ctaid.y = call i32 @__warplink_kernel_ctaid_y()
  %ctaid.z = call i32 @__warplink_kernel_ctaid_z()
  %tid.x = call i32 @__warplink_kernel_tid_x()
  %tid.y = call i32 @__warplink_kernel_tid_y()
  %tid.z = call i32 @__warplink_kernel_tid_z()
  %ctaid.x.slot = getelementptr i8, ptr %values, i64 0
  store i32 %ctaid.x, ptr %ctaid.x.slot, align 4
  %ctaid.y.slot = getelementptr i8, ptr %values, i64 4
  store i32 %ctaid.y, ptr %ctaid.y.slot, align 4
  %ctaid.z.slot = getelementptr i8, ptr %values, i64 8
  store i32 %ctaid.z, ptr %ctaid.z.slot, align 4
  %tid.x.slot = getelementptr i8, ptr %values, i64 12
  store i32 %tid.x, ptr %tid.x.slot, align 4
  %tid.y.slot = getelementptr i8, ptr %values, i64 16
  store i32 %tid.y, ptr %tid.y.slot, align 4
  %tid.z.slot = getelementptr i8, ptr %values, i64 20
  store i32 %tid.z, ptr %tid.z.slot, align 4
  %file.slot = getelementptr i8, ptr %values, i64 24
  store ptr %file, ptr %file.slot, align 8
  %line.slot = getelementptr i8, ptr %values, i64 32
  store i32 %line, ptr %line.slot, align 4
  %column.slot = getelementptr i8, ptr %values, i64 36
  store i32 %column, ptr %column.slot, align 4
  %detail.slot = getelementptr i8, ptr %values, i64 40
  store i64 %detail, ptr %detail.slot, align 8
  %index.slot = getelementptr i8, ptr %values, i64 48
  store i64 %index, ptr %index.slot, align 8
  %format.at = getelementptr ptr, ptr @panic_formats, i32 %message
  %format = load ptr, ptr %format.at, align 8
  %printed = call i32 @vprintf(ptr %format, ptr %values)
  br label %pause

pause:
  %start = call i64 @llvm.nvvm.read.ptx.sreg.clock64()
  br label %wait

wait:
  %now = call i64 @llvm.nvvm.read.ptx.sreg.clock64()
  %waited = sub i64 %now, %start
  %is.over = icmp ugt i64 %waited, 20000000
  br i1 %is.over, label %end, label %wait

end:
  call void @llvm.trap()
  unreachable
}

!0 = distinct !{!0, !1}
!1 = !{!"llvm.loop.unroll.disable"}
