from jax_cookbook._xla import hlo


def test_an_asynchronous_collective_counts_once_with_the_size_of_its_result():
    found = hlo.instructions("""
  %start = (f32[2,4]{1,0}, f32[8,4]{1,0}) all-gather-start(%x), dimensions={0}
  %done = f32[8,4]{1,0} all-gather-done(%start)
  ROOT %sum = (bf16[3]{0}, pred[]) all-reduce(%y, %z), to_apply=%add
""")
    assert [(each.opcode, each.bytes) for each in found] == [("all-gather", 128), ("all-reduce", 7)]
