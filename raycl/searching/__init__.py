"""`raycl search`: proposing candidates, running them on validation rows, and testing the winner.

space, definition       a sweep's `search:` and its spaces, checked, as one search for each cell
proposals, halving      which candidates are tried, and which of them go on to more seeds
history, runner         doing their runs, and keeping the candidates in the store
outcome                 the winner, its gain, and the edges of the space that it lies on
summary, plot, winner_sweep     the text, the picture and the sweep file that a search leaves
api                     `raycl.search`, which joins these
"""
