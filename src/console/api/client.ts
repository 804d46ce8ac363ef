import { Client, type CombinedError, fetchExchange } from 'urql';
import { getAuthHeaders } from './token.ts';

export const GRAPHQL_PATH = '/graphql';

/** It has no cache: a view runs its queries when it mounts, and again after each change. */
export const client = new Client({
  url: GRAPHQL_PATH,
  exchanges: [fetchExchange],
  preferGetMethod: false,
  fetchOptions: () => ({ headers: getAuthHeaders() }),
});

export function isUnauthenticated(error: CombinedError | undefined): boolean {
  return error?.graphQLErrors.some(({ extensions }) => extensions.code === 'UNAUTHENTICATED') ?? false;
}

export function formatError({ graphQLErrors }: CombinedError): string {
  return graphQLErrors[0]?.message ?? 'The server cannot be reached.';
}
