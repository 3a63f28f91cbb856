// This verifies, and LLVM aborts on it.
// RUN: not fusion-opt %s --emit=ptx 2>&1 | FileCheck %s
// CHECK: error: MLIR could not go on with this input (SIGABRT).
module attributes {fusion.after = "lower-to-nvvm"} {
  gpu.module @k [#nvvm.target<chip = "sm_90a">] {
    llvm.func @"two words"() attributes {nvvm.kernel} {
      llvm.return
    }
  }
}
