"""Kinds of field. They use public names only, as a third party's would."""
