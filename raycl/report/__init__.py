"""Tables and figures from a store. Nothing here trains.

results, cells         stored rows, and their grouping into cells
fairness, defaults     which score leads, who is told the task, and which settings a table must show
statistics, scores     the numbers of a cell: means, intervals, curves over tasks
curves                 its tests within tasks
footnotes              the sentences that go with those numbers
text, listing, progress, formatting     what the command line prints
document               tables and figures as plain data, in no format
sweep/                 builds the document of any sweep; `raycl.analysis` builds the papers'
formats/               writes a document as Markdown, LaTeX, CSV, pictures and a page
"""
