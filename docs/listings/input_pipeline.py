"""Compares the size of a batch before and after it is normalized."""

from input_pipeline import batches_in_loop, make_records, normalize

images = next(batches_in_loop(make_records(1) * 32, 32))
# --8<-- [start:bytes]
for name, batch in (("as decoded", images), ("normalized", normalize(images))):
    print(f"{name}: {batch.dtype}{list(batch.shape)}, {batch.nbytes / 1e6:.1f} MB")
# --8<-- [end:bytes]

assert normalize(images).nbytes == 4 * images.nbytes
