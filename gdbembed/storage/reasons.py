"""The reasons that a database gives for a suggestion from `src` to `dst`, where none is stored. The first that holds is given."""

AGAIN = "{src} has linked to {dst} before."
BACK = "{dst} links to {src}."
PATH = "{src} links to {via}, which links to {dst}."
# Each pair has the sentence for an outgoing suggestion, and that for an incoming one.
TOGETHER = (
    "{src} links to {via}, and other nodes that do so link to {dst} too.",
    "{via} links to {dst}, and to other nodes that {src} links to.",
)
POPULAR = "{dst} is the target of {count} such edges.", "{src} is the source of {count} such edges."
UNUSUAL = "No edge points to it. It is the best that is left."
