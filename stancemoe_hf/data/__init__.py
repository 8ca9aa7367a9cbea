"""Users' tables and posts: one reader and one writer for every command. Importing this loads no heavy library."""

from .coders import gather_votes, majority, row_votes
from .columns import USUAL_COLUMNS, Columns, choose_columns, describe_choice, find_column
from .posts import Posts, read_posts
from .reading import Source, local_path, open_table
from .table import Row, Table, as_text
from .targets import require_target
from .writing import check_output, write_table

__all__ = [
    "USUAL_COLUMNS",
    "Columns",
    "Posts",
    "Row",
    "Source",
    "Table",
    "as_text",
    "check_output",
    "choose_columns",
    "describe_choice",
    "find_column",
    "gather_votes",
    "local_path",
    "majority",
    "open_table",
    "read_posts",
    "require_target",
    "row_votes",
    "write_table",
]
