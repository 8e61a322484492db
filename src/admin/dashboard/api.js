// Calls to the admin port.

const TOKEN_KEY = "seawall-token";

export class Unauthorized extends Error {}

/**
 * Kept for this tab only.
 * @param {string} token
 */
export function useToken(token) {
  sessionStorage.setItem(TOKEN_KEY, token);
}

/**
 * A GET, or a POST where there is a body. Rejects with the node's own words.
 * @template T
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<T>}
 */
export async function call(path, body) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  const reply = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body: body ? JSON.stringify(body) : null,
    signal: AbortSignal.timeout(body ? 60_000 : 5_000),
  });
  const answer = await reply.json();
  if (reply.status === 401) throw new Unauthorized(answer.error);
  if (!reply.ok) throw new Error(answer.error);
  return answer;
}

export function nextSecond() {
  return new Promise((resolve) => setTimeout(resolve, 1000));
}
