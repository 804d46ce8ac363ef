import { navigate, useSearch } from 'wouter/use-browser-location';

export const BASE_PATH = '/console';

type Parameters = Record<string, string | null | undefined>;

/** Ids and names are always query parameters, because a path segment cannot represent "..". Empty ones are omitted. */
export function buildUrl(path: string, parameters: Parameters): string {
  const entries = Object.entries(parameters).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return entries.length === 0 ? path : `${path}?${new URLSearchParams(entries)}`;
}

export function buildHostUrl({ id }: { id: string }): string {
  return buildUrl('/fleet/host', { id });
}

/** Returns the URL's query parameters, and a function that updates some of them and returns to the first page. */
export function useUrlParameters(): [
  Record<string, string | undefined>,
  (update: Parameters, options?: { replace: boolean }) => void,
] {
  const parameters = Object.fromEntries(new URLSearchParams(useSearch()));
  return [
    parameters,
    (update, options) => navigate(buildUrl(location.pathname, { ...parameters, after: null, ...update }), options),
  ];
}
