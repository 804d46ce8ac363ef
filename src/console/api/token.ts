/** GraphiQL uses the same key, so one sign-in serves both within a tab. */
const STORAGE_KEY = 'berth-token';

export function readToken(): string | null {
  return sessionStorage.getItem(STORAGE_KEY);
}

/** Stores `token`, or deletes the stored one if it is null, and reloads so that no data of the previous caller remains. */
export function replaceToken(token: string | null): void {
  if (token === null) sessionStorage.removeItem(STORAGE_KEY);
  else sessionStorage.setItem(STORAGE_KEY, token);
  location.reload();
}

/** Moves a token from the URL's fragment, which browsers never send, to the tab's session storage. */
export function importFragmentToken(): boolean {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (!token) return false;
  sessionStorage.setItem(STORAGE_KEY, token);
  history.replaceState(null, '', location.pathname + location.search);
  return true;
}

export function getAuthHeaders(): Record<string, string> {
  const token = readToken();
  // A header value outside ISO 8859-1 makes `fetch` throw. No valid token contains such a character.
  return token ? { Authorization: `Bearer ${token.replace(/[^ -~]/g, '?')}` } : {};
}
