// The tests that Seawall fails on purpose, under the reason why.

/** @type {Record<string, string[]>} */
export const expectedFailures = {
  "The final RFC 9111 (5.1) takes the first of several Age values; the test wants the reply stale.": [
    "age-parse-prefix-twoline",
    "age-parse-dup-0",
    "age-parse-dup-0-twoline",
    "age-parse-dup-old",
  ],
  "Seawall answers 502 and not the stale copy, as it must; the test takes any reply of a proxy's own for a hit.": [
    "stale-close-must-revalidate",
    "stale-close-proxy-revalidate",
    "stale-close-no-cache",
    "stale-close-s-maxage=2",
  ],
  "A reply that sets a cookie is never stored: it would give one user's session to the next.": [
    "headers-store-Set-Cookie",
    "headers-store-Set-Cookie2",
    "304-etag-update-response-Set-Cookie",
    "304-etag-update-response-Set-Cookie2",
    "other-set-cookie",
  ],
  "Anonymous and logged-in callers never share an entry, even where the reply would allow it.": [
    "other-authorization-public",
    "other-authorization-must-revalidate",
    "other-authorization-smaxage",
    "other-cookie",
  ],
  "Where no lifetime is declared Seawall uses `ttl`, which this run turns off, and nothing based on Last-Modified.": [
    "heuristic-200-cached",
    "heuristic-203-cached",
    "heuristic-204-cached",
    "heuristic-404-cached",
    "heuristic-405-cached",
    "heuristic-410-cached",
    "heuristic-414-cached",
    "heuristic-501-cached",
    "heuristic-599-cached",
  ],
  "A 206 is never stored: a range miss fetches the whole reply.": [
    "partial-store-partial-reuse-partial",
    "partial-store-partial-reuse-partial-byterange",
    "partial-store-partial-reuse-partial-absent",
    "partial-store-partial-reuse-partial-suffix",
    "partial-store-partial-complete",
  ],
  "A reply to POST is never stored.": ["method-POST"],
  "Origins read the order of languages as a preference, and only they know which they offer.": [
    "vary-normalise-lang-order",
    "vary-normalise-lang-select",
  ],
  "The reply's Date is later than If-Modified-Since, so RFC 9111 (4.3.2) asks for a 200; the test wants a 304.": [
    "conditional-lm-fresh-no-lm",
  ],
};
