// Scores a run: a test counts only if it passed and so did every test that it depends on.

/**
 * @typedef {object} Test
 * @property {string} id
 * @property {"required" | "optimal" | "check"} [kind] required when absent
 * @property {string[]} [depends_on]
 * @property {boolean} [browser_only]
 * @property {boolean} [dump]
 */

/** @typedef {Record<string, true | [kind: string, message: string]>} Results */
/** @typedef {{id: string, kind: string, failure: string | undefined}} Verdict */

/**
 * @param {Test[]} tests
 * @param {Results} results
 * @returns {Verdict[]} one for each required and optimal test
 */
export function score(tests, results) {
  const dependencies = new Map(tests.map((test) => [test.id, test.depends_on ?? []]));
  /** @type {(id: string) => string | undefined} */
  const failure = (id) => {
    const failed = dependencies.get(id)?.find((dependency) => failure(dependency));
    if (failed) return `depends on ${failed}: ${failure(failed)}`;
    const result = results[id] ?? ["Not run"];
    return result === true ? undefined : result.join(": ");
  };
  return tests
    .filter((test) => test.kind !== "check")
    .map((test) => ({ id: test.id, kind: test.kind ?? "required", failure: failure(test.id) }));
}

/**
 * @param {Verdict[]} verdicts
 * @param {string[]} expected the tests that are known to fail
 * @returns {string[]} each difference
 */
export function surprises(verdicts, expected) {
  const failed = verdicts.filter((verdict) => verdict.failure);
  return [
    ...failed.filter(({ id }) => !expected.includes(id)).map(({ id, kind, failure }) => `${id} (${kind}): ${failure}`),
    ...expected.filter((id) => !failed.some((verdict) => verdict.id === id)).map((id) => `${id} no longer fails`),
  ];
}
