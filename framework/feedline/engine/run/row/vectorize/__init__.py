"""Running the small ops of a row once for the whole batch.

Plugins write one example at a time, and most of their ops cost far more to start than to run. So the traced function of
a row is split. Ops that have no rule here, such as reading, decoding and drawing, stay in a function for each row, with
all that they depend on. The rest becomes one function over the batch.
"""
