// RUN: not fusion-opt %s --split-input-file 2> %t | FileCheck %s --check-prefix=OUTPUT
// RUN: FileCheck %s --check-prefix=ERROR < %t
// RUN: not fusion-opt %s --split-input-file --verify-diagnostics 2>&1 | FileCheck %s --check-prefix=VERIFY

func.func @broken(%x: tensor<8xf32>) {
  // ERROR: errors.mlir:[[#@LINE+3]]:25: error: use of undeclared SSA value name
  // ERROR-NEXT: %sum = arith.addf %x, %y
  // VERIFY: errors.mlir:[[#@LINE+1]]:25: error: unexpected error: use of undeclared SSA value
  %sum = arith.addf %x, %y : tensor<8xf32>
  return
}

// -----

// OUTPUT: @the_next_piece_is_still_handled
// VERIFY: errors.mlir:[[#@LINE+1]]: error: expected error "never raised" was not produced
// expected-error @below {{never raised}}
func.func @the_next_piece_is_still_handled() {
  return
}
