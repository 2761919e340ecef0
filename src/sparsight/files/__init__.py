"""Files are read and written here, and nothing here imports torch.

`observations` picks the reader of a file of measurements: `npz` for sparsight's own, `telescope` for visibilities,
`picture_frames` for a camera's pictures, and `bare_values` for the rest, which hands a detector's log to `lab`. Each
gives a `Recording`. `tables`, `arrays`, `npy` and `images` decode the formats, and know of no instrument.
"""
