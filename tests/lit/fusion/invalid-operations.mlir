// RUN: fusion-opt %s --split-input-file --verify-diagnostics

func.func @only_extent_one_grows(%x: tensor<2xf32>) {
  // expected-error @below {{axis 0 of its input is 2 and axis 0 of its result is 4}}
  %r = "fusion.broadcast"(%x) : (tensor<2xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @broadcast_keeps_the_rank(%x: tensor<2xf32>) {
  // expected-error @below {{needs 1 axes in its result, not the shape (4, 2)}}
  %r = "fusion.broadcast"(%x) : (tensor<2xf32>) -> tensor<4x2xf32>
  return
}

// -----

func.func @views_keep_the_type(%x: tensor<4xf32>) {
  // expected-error @below {{needs f32 in its result, not i32}}
  %r = "fusion.reshape"(%x) : (tensor<4xf32>) -> tensor<2x2xi32>
  return
}

// -----

func.func @reshape_keeps_the_size(%x: tensor<?x4xf32, "n">) {
  // expected-error @below {{cannot turn (n, 4) into (2*n)}}
  %r = "fusion.reshape"(%x) : (tensor<?x4xf32, "n">) -> tensor<?xf32, "2*n">
  return
}

// -----

func.func @order_is_a_permutation(%x: tensor<2x2xf32>) {
  // expected-error @below {{needs each of the axes [0, 1] once in 'order', not [0, 0]}}
  %r = "fusion.permute"(%x) {order = [0, 0]} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @attributes_are_required(%x: tensor<2x2xf32>) {
  // expected-error @below {{needs the attribute 'order'}}
  %r = "fusion.permute"(%x) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @attributes_have_types(%x: tensor<2x2xf32>) {
  // expected-error @below {{has a wrong attribute 'order': expected list}}
  %r = "fusion.permute"(%x) {order = "10"} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @slice_stays_inside(%x: tensor<8xf32>) {
  // expected-error @below {{reads elements 2 to 8 of axis 0, which has 8}}
  %r = "fusion.slice"(%x) {starts = [2], steps = [2]} : (tensor<8xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @slice_moves(%x: tensor<8xf32>) {
  // expected-error @below {{has a step of 0}}
  %r = "fusion.slice"(%x) {starts = [2], steps = [0]} : (tensor<8xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @slice_covers_each_axis(%x: tensor<8x2xf32>) {
  // expected-error @below {{needs 2 numbers in 'starts'}}
  %r = "fusion.slice"(%x) {starts = [2], steps = [1, 1]} : (tensor<8x2xf32>) -> tensor<4x2xf32>
  return
}

// -----

func.func @sliced_axis_is_constant(%x: tensor<?xf32, "n">) {
  // expected-error @below {{needs a constant extent along axis 0, not n}}
  %r = "fusion.slice"(%x) {starts = [1], steps = [1]} : (tensor<?xf32, "n">) -> tensor<?xf32, "n">
  return
}

// -----

func.func @pad_has_room(%x: tensor<4xf32>, %y: tensor<f32>) {
  // expected-error @below {{cannot place 4 elements at 3 in axis 0 of 6}}
  %r = "fusion.pad"(%x, %y) {lows = [3]} : (tensor<4xf32>, tensor<f32>) -> tensor<6xf32>
  return
}

// -----

func.func @fill_is_one_number(%x: tensor<4xf32>, %y: tensor<1xf32>) {
  // expected-error @below {{needs 0 axes in its fill}}
  %r = "fusion.pad"(%x, %y) {lows = [1]} : (tensor<4xf32>, tensor<1xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @concat_adds_up(%x: tensor<2xf32>, %y: tensor<3xf32>) {
  // expected-error @below {{joins 2 and 3 elements along axis 0, not 6}}
  %r = "fusion.concat"(%x, %y) {axis = 0} : (tensor<2xf32>, tensor<3xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @axis_exists(%x: tensor<2xf32>, %y: tensor<3xf32>) {
  // expected-error @below {{has the axis 1, but its operand has 1 axes}}
  %r = "fusion.concat"(%x, %y) {axis = 1} : (tensor<2xf32>, tensor<3xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @indices_are_i64(%x: tensor<8xf32>, %y: tensor<3xi32>) {
  // expected-error @below {{needs i64 in its indices, not i32}}
  %r = "fusion.gather"(%x, %y) {axis = 0} : (tensor<8xf32>, tensor<3xi32>) -> tensor<3xf32>
  return
}

// -----

func.func @gather_needs_a_table(%x: tensor<0xf32>, %y: tensor<3xi64>) {
  // expected-error @below {{cannot pick from axis 0, which is empty}}
  %r = "fusion.gather"(%x, %y) {axis = 0} : (tensor<0xf32>, tensor<3xi64>) -> tensor<3xf32>
  return
}

// -----

func.func @axes_ascend(%x: tensor<2x3xf32>) {
  // expected-error @below {{needs distinct, ascending axes below 2, not [1, 0]}}
  %r = "fusion.reduce"(%x) {kind = "sum", axes = [1, 0]} : (tensor<2x3xf32>) -> tensor<f32>
  return
}

// -----

func.func @kinds_are_known(%x: tensor<2xf32>) {
  // expected-error @below {{expected one of 'sum'}}
  %r = "fusion.reduce"(%x) {kind = "mean", axes = [0]} : (tensor<2xf32>) -> tensor<f32>
  return
}

// -----

func.func @floats_have_a_sign(%x: tensor<2xf32>) {
  // expected-error @below {{of kind umax is for integers}}
  %r = "fusion.reduce"(%x) {kind = "umax", axes = [0]} : (tensor<2xf32>) -> tensor<f32>
  return
}

// -----

func.func @inner_extents_agree(%x: tensor<2x4xf16>, %y: tensor<5x3xf16>) {
  // expected-error @below {{axis 1 of its left is 4 and axis 0 of its right is 5}}
  %r = "fusion.matmul"(%x, %y) : (tensor<2x4xf16>, tensor<5x3xf16>) -> tensor<2x3xf32>
  return
}

// -----

func.func @products_are_wide(%x: tensor<2x4xf16>, %y: tensor<4x3xf16>) {
  // expected-error @below {{needs f32 in its result, not f16}}
  %r = "fusion.matmul"(%x, %y) : (tensor<2x4xf16>, tensor<4x3xf16>) -> tensor<2x3xf16>
  return
}

// -----

func.func @iota_knows_its_names() {
  // expected-error @below {{uses d1, which no argument's shape or strides give}}
  %r = "fusion.iota"() {index = "d1"} : () -> tensor<4xi64>
  return
}

// -----

func.func @iota_never_divides_by_zero() {
  // expected-error @below {{divides by d0, which is not known to be positive}}
  %r = "fusion.iota"() {index = "8 // d0"} : () -> tensor<4xi64>
  return
}

// -----

func.func @broadcast_invents_no_symbol(%x: tensor<1xf32>) {
  // expected-error @below {{uses m, which no argument's shape or strides give}}
  %r = "fusion.broadcast"(%x) : (tensor<1xf32>) -> tensor<?xf32, "m">
  return
}

// -----

func.func @an_extent_has_a_source(%x: tensor<1xf32>) {
  // expected-error @below {{has no name and cannot be inferred}}
  %r = "fusion.broadcast"(%x) : (tensor<1xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @stores_go_to_arguments(%x: tensor<4xf32>) {
  %y = arith.negf %x : tensor<4xf32>
  // expected-error @below {{cannot write into the result of 'arith.negf'}}
  "fusion.store"(%x, %y) : (tensor<4xf32>, tensor<4xf32>) -> ()
  return
}

// -----

func.func @numbers_have_no_memory(%x: tensor<f32>, %y: tensor<f32> {fusion.by_value}) {
  // expected-error @below {{passed by value}}
  "fusion.store"(%x, %y) : (tensor<f32>, tensor<f32>) -> ()
  return
}

// -----

func.func @stores_do_not_overlap(%x: tensor<4xf32>, %y: tensor<6xf32>) {
  %low = "fusion.slice"(%y) {starts = [0], steps = [1]} : (tensor<6xf32>) -> tensor<4xf32>
  %high = "fusion.slice"(%y) {starts = [2], steps = [1]} : (tensor<6xf32>) -> tensor<4xf32>
  "fusion.store"(%x, %low) : (tensor<4xf32>, tensor<4xf32>) -> ()
  // expected-error @below {{writes elements that an earlier store writes too}}
  "fusion.store"(%x, %high) : (tensor<4xf32>, tensor<4xf32>) -> ()
  return
}

// -----

func.func @constants_are_splats() {
  // expected-error @below {{must hold one number for all elements}}
  %c = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  return
}

// -----

func.func @scalars_are_tensors() {
  // expected-error @below {{works on ranked tensors, not on f32}}
  %c = arith.constant 1.0 : f32
  return
}

// -----

func.func @rounding_is_to_nearest(%x: tensor<4xf32>) {
  // expected-error @below {{can only round to nearest even}}
  %y = arith.truncf %x upward : tensor<4xf32> to tensor<4xf16>
  return
}

// -----

func.func @other_operations_are_refused(%x: tensor<4xi32>) {
  // expected-error @below {{'math.ctpop' is not an operation that a fusion function can hold}}
  %y = math.ctpop %x : tensor<4xi32>
  return
}
