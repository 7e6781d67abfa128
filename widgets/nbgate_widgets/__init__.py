"""nbgate's cards: as data, as text, as static HTML and as ipywidgets.

Data and callbacks come in, and nothing here imports nbgate. Only `live` imports ipywidgets.
"""
