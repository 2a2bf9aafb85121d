"""How much riskmin will read. Each limit lies above what one machine can fit in reasonable time."""

# Bytes of one data file or one model file, after decompression.
FILE_BYTES = 4 * 2**30
# Bytes of the JSON inside a model file. Arrays are kept apart from it.
DESCRIPTION_BYTES = 256 * 2**20
COLUMNS = 50_000
# Rows times columns of the encoded table, which is dense float64: 4 GB.
CELLS = 500_000_000
CLASSES = 200
# From here on, a float cannot hold every whole number.
EXACT_INTEGERS = 2**53
FEATURE_INDEX = 20_000_000
