"""Upper limits on what a user may give. Anything larger is refused with a message."""

MEGABYTE = 1_000_000

IMAGE_BYTES = 200 * MEGABYTE
IMAGE_PIXELS = 150_000_000
IMAGE_SIDE = 1_000_000  # in pixels. A decoder needs memory for each row, however short it is
UNPACKED_BYTES = 8_000 * MEGABYTE  # of one archive
FILES = 200_000  # in one folder or archive
CONCEPTS = 16  # forgotten in one run
MANY_CONCEPTS = 100  # the same, for Guarded and Mute
MUTED_NAMES = 400  # that one Mute edit blocks, and as many that it spares
CONCEPT_IMAGES = 2_000  # of one concept
NAMES = 2_000  # class names in one list
WORDINGS = 12  # other phrases for a concept that the user gives an audit
NAME_CHARACTERS = 200
NAMES_FILE_BYTES = 2 * MEGABYTE
LABEL_TABLE_BYTES = 50 * MEGABYTE
