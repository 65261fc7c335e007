// HTTP client. The session key is a bearer credential, not a cookie, so cross-site requests cannot use it.

const SESSION_STORAGE_KEY = "erisk-edge.key";
const TIMEOUT_MS = 20_000;
export const RETRY_INTERVAL_MS = 3000;

/** Dispatches "change" when the server rejects the key, or another tab replaces or removes it. */
export const sessionEvents = new EventTarget();

export class RequestError extends Error {
  /** `status` is 0 if the server did not respond. */
  constructor(status) {
    super(`status ${status}`);
    this.status = status;
    this.isTransient = status === 0 || status === 408 || status === 429 || status >= 500;
  }
}

async function sendRequest(path, credential, options) {
  let response, content;
  try {
    response = await fetch(`../v1/${path}`, {
      headers: { Authorization: `Bearer ${credential}` },
      signal: AbortSignal.timeout(TIMEOUT_MS),
      ...options,
    });
    content = response.status === 200 ? await response.json() : null;
  } catch {
    throw new RequestError(0);
  }
  if (!response.ok) throw new RequestError(response.status);
  return content;
}

const getSessionKey = () => localStorage.getItem(SESSION_STORAGE_KEY);
export const isSignedIn = () => getSessionKey() !== null;

/** Sends a GET request, or a POST request if there is a `body`. */
export async function callApi(path, body) {
  const key = getSessionKey();
  try {
    return await sendRequest(path, key, body && { method: "POST", body: JSON.stringify(body) });
  } catch (error) {
    if (error.status === 401 && key === getSessionKey()) {
      localStorage.removeItem(SESSION_STORAGE_KEY);
      sessionEvents.dispatchEvent(new Event("change"));
    }
    throw error;
  }
}

/** Like `callApi`, but returns null for status 404. */
export const findResource = (path, body) =>
  callApi(path, body).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

/** `crypto.randomUUID` is unavailable on plain-HTTP origins. */
export const generateId = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");

/** Retries until the server has invalidated `key`. */
async function revokeKey(key) {
  for (;;) {
    try {
      return await sendRequest("console/session", key, { method: "DELETE", keepalive: true });
    } catch (error) {
      if (!error.isTransient) return;
      await new Promise((resolve) => setTimeout(resolve, RETRY_INTERVAL_MS));
    }
  }
}

/** Exchanges `credential` (a login code or the API token) for a session key. Only the key is stored. */
export async function createSession(credential) {
  // A header holds bytes, and the server compares the token's UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(credential));
  const { key } = await sendRequest("console/session", bytes, { method: "POST", body: "{}" });
  const previousKey = getSessionKey();
  localStorage.setItem(SESSION_STORAGE_KEY, key);
  if (previousKey) revokeKey(previousKey);
}

/** Removes the key from this browser synchronously. The promise resolves once the server has invalidated it. */
export function deleteSession() {
  const key = getSessionKey();
  localStorage.removeItem(SESSION_STORAGE_KEY);
  return revokeKey(key);
}

addEventListener("storage", ({ key }) => {
  if (key === SESSION_STORAGE_KEY || key === null) sessionEvents.dispatchEvent(new Event("change"));
});
