# Cells and rows of a Markdown table.

def figure: (if . >= 100 then round elif . >= 10 then (. * 10 | round) / 10 else (. * 100 | round) / 100 end) | tostring;
def median: (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;
def cell: sort | (median | figure) + (if length > 1 then " (\(first | figure) to \(last | figure))" else "" end);
def line: "| " + join(" | ") + " |";
