-- A wrk script that prints the totals as one line of JSON.

---@param summary { requests: integer, bytes: integer, errors: table<string, integer> }
function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format('{"requests": %.0f, "bytes": %.0f, "failed": %.0f}', summary.requests, summary.bytes, failed))
end
