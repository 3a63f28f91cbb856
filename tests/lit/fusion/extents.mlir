// RUN: fusion-opt %s | FileCheck %s

// CHECK-LABEL: @operands_of_one_operation_share_a_symbol
// CHECK-SAME: tensor<?x8xf32, "n0">, %{{.*}}: tensor<?x8xf32, "n0">, %{{.*}}: tensor<?xf32, "n1">
func.func @operands_of_one_operation_share_a_symbol(
    %x: tensor<?x8xf32>, %y: tensor<?x8xf32>, %apart: tensor<?xf32>) -> tensor<?x8xf32> {
  %sum = arith.addf %x, %y : tensor<?x8xf32>
  return %sum : tensor<?x8xf32>
}

// CHECK-LABEL: @a_product_has_three_symbols
// CHECK: (tensor<?x?xf32, "n0, n1">, tensor<?x?xf32, "n1, n2">) -> tensor<?x?xf32, "n0, n2">
func.func @a_product_has_three_symbols(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %c = "fusion.matmul"(%a, %b) : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  return %c : tensor<?x?xf32>
}

// CHECK-LABEL: @a_reshape_divides_the_size
// CHECK: -> tensor<?x2xf32, "4*rows">
func.func @a_reshape_divides_the_size(%x: tensor<?x8xf32, "rows">) -> tensor<?x2xf32> {
  %y = "fusion.reshape"(%x) : (tensor<?x8xf32, "rows">) -> tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}

// CHECK-LABEL: @a_broadcast_takes_its_extent_from_its_use
// CHECK: (tensor<1xf32>) -> tensor<?xf32, "n0">
func.func @a_broadcast_takes_its_extent_from_its_use(%x: tensor<?xf32>, %s: tensor<1xf32>) -> tensor<?xf32> {
  %spread = "fusion.broadcast"(%s) : (tensor<1xf32>) -> tensor<?xf32>
  %y = arith.mulf %x, %spread : tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: @a_new_symbol_avoids_those_in_use
// CHECK-SAME: tensor<?xf32, "n0">, %{{.*}}: tensor<?xf32, "n1">
func.func @a_new_symbol_avoids_those_in_use(%x: tensor<?xf32, "n0">, %y: tensor<?xf32>) {
  return
}
