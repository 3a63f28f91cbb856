// RUN: fusion-opt %s --through=lower-to-nvvm | FileCheck %s
// RUN: fusion-opt %s --emit=ptx | FileCheck %s --check-prefix=PTX
// RUN: fusion-opt %s --emit=ptx --arch=sm_120a | FileCheck %s --check-prefix=BLACKWELL
// RUN: not fusion-opt %s --through=warp-specialize --lower-to-nvvm 2>&1 | FileCheck %s --check-prefix=EARLY

// CHECK: gpu.module @copy [#nvvm.target<{{.*}}chip = "sm_90a"
// CHECK: llvm.func @copy({{.*}}nvvm.reqntid = array<i32: 256, 1, 1>
// CHECK: launches = [{block = 256 : i64, {{.*}} name = "copy", {{.*}} registers = 128

// The barriers are ready before anyone uses them, and earlier kernels are done before any access.
// PTX-LABEL: .entry copy
// PTX: mbarrier.init
// PTX: bar.sync
// PTX: griddepcontrol.wait
// PTX-DAG: setmaxnreg.inc.sync.aligned.u32 216
// PTX-DAG: setmaxnreg.dec.sync.aligned.u32 40
// PTX-DAG: cp.async.bulk.shared
// PTX-DAG: mbarrier.try_wait.parity
// PTX-DAG: ld.shared.v4
// PTX-DAG: st.global.v4

// BLACKWELL: .target sm_120a
// EARLY: error: 'tile.channel' cannot be lowered to NVVM.

!tile = tensor<4x512xf32, "reg4@1 lane32@1 warp4@1 reg4@0">

"fusion.plan"() ({
  "tile.kernel"() ({
    %zero = "tile.index"() {value = 0} : () -> index
    %trips = "tile.index"() {value = 16} : () -> index
    %one = "tile.index"() {value = 1} : () -> index
    scf.for %trip = %zero to %trips step %one {
      %x = "tile.load"() {buffer = "x", index = "512*i0 + i1", origin = ["4*_trip", 0]} : () -> !tile
      "tile.store"(%x) {buffer = "y", index = "512*i0 + i1", origin = ["4*_trip", 0]} : (!tile) -> ()
    } {tile.counter = "_trip"}
    gpu.yield
  }) {name = "copy", extents = [64, 512], block = [128], budget = {blocks_per_sm = 2, stages = 3, roles = true}} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [64, 512], strides = [512, 1]},
  {name = "y", role = "result", dtype = "float32", shape = [64, 512], strides = [512, 1]}
]} : () -> ()
