"""The largest inputs that a model accepts."""

MAX_TOKENS = 10_000
MAX_TOKEN_BYTES = 8_192
MAX_TEXT_LENGTH = 60_000  # The characters of a text to classify.
MAX_TRANSLATION_TOKENS = 200
MAX_COLUMNS = 16
MAX_LABELS = 2_048
MAX_WIDENED_BYTES = 2**30  # Of the tables of a trained model that gains labels.
MAX_LABEL_LENGTH = 256
MAX_CANDIDATES = 10_000
MAX_ID_LENGTH = 256
MAX_PARTS = 64
MAX_TEACHING_BYTES = 48 * 2**20  # Of the examples in one call, as JSON.
MAX_RULES = 1_000_000
MAX_PATTERNS = 500
MAX_PATTERN_SIZE = 20_000  # Instructions of RE2, where `\p{L}` takes about 1,200.
