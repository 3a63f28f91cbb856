// RUN: fusion-opt < %s | FileCheck %s --check-prefix=AS-IS
// AS-IS: fusion.target = "sm_90a"
// AS-IS-COUNT-2: arith.mulf
// AS-IS-NOT: loc(

// RUN: fusion-opt --simplify %s -o %t && FileCheck %s --check-prefix=FUSED < %t
// RUN: fusion-opt %s --through=simplify | FileCheck %s --check-prefix=FUSED
// RUN: fusion-opt %s --pass-pipeline='builtin.module(func.func(cse), simplify)' | FileCheck %s --check-prefix=FUSED
// FUSED: fusion.after = "simplify"
// FUSED: math.fma

// RUN: fusion-opt %s --simplify=contract=false | FileCheck %s --check-prefix=PLAIN
// RUN: fusion-opt %s --pass-pipeline='simplify{approximate contract=false}' | FileCheck %s --check-prefix=PLAIN
// RUN: fusion-opt %s --cse | FileCheck %s --check-prefix=PLAIN
// PLAIN: arith.mulf
// PLAIN-NEXT: arith.addf

// RUN: fusion-opt %s --cse --simplify --mlir-print-ir-after-all -o %t 2>&1 | FileCheck %s --check-prefix=DUMP
// DUMP: IR Dump After cse
// DUMP: arith.addf
// DUMP: IR Dump After simplify
// DUMP: math.fma

// RUN: fusion-opt %s --arch=sm_100a --tma --no-warp-specialize | fusion-opt | FileCheck %s --check-prefix=SETTINGS
// SETTINGS: fusion.options = {tma = true, warp_specialize = false}, fusion.target = "sm_100a"

// RUN: fusion-opt %s --warp-specialize | FileCheck %s --check-prefix=ROLES
// ROLES: attributes {fusion.options = {warp_specialize = true}

// RUN: fusion-opt %s --mlir-print-debuginfo | fusion-opt --simplify | FileCheck %s --check-prefix=LINES
// LINES: math.fma {{.*}} loc(#[[SUM:loc[0-9]*]])
// LINES: #[[SUM]] = loc("-":[[#@LINE+9]]:

// RUN: fusion-opt --list-passes | FileCheck %s --check-prefix=LIST
// LIST: --simplify {{ *}}Fold
// LIST-NEXT: approximate=true

func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
  %a = arith.mulf %x, %x : tensor<8xf32>
  %dead = arith.mulf %a, %x : tensor<8xf32>
  %b = arith.addf %a, %x : tensor<8xf32>
  return %b : tensor<8xf32>
}
