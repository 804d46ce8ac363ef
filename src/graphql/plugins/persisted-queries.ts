import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { LIMITS } from '../../domain/limits.ts';
import { createHttpError } from './errors.ts';
import type { BerthPlugin } from './operation-context.ts';

const ENTRY_OVERHEAD_BYTES = 256;

/** Apollo's automatic persisted queries. `@graphql-yoga/plugin-apq` does not support Yoga 6. */
export function usePersistedQueries(): BerthPlugin {
  const queriesByHash = new LRUCache<string, string>({
    maxSize: LIMITS.persistedQueryBytes,
    maxEntrySize: ENTRY_OVERHEAD_BYTES + 2 * LIMITS.queryCharacters,
    sizeCalculation: (query) => ENTRY_OVERHEAD_BYTES + 2 * query.length,
  });
  return {
    onParams({ params, setParams }) {
      const persistedQuery = params?.extensions?.persistedQuery;
      if (persistedQuery == null) return;
      const { version, sha256Hash } = persistedQuery as Record<string, unknown>;
      if (version !== 1 || typeof sha256Hash !== 'string') {
        throw createHttpError(400, 'BAD_REQUEST', 'extensions.persistedQuery must have version 1 and a sha256Hash');
      }
      if (params.query == null) {
        const query = queriesByHash.get(sha256Hash);
        // Clients match this message and code, and then send the query text.
        if (query === undefined) throw createHttpError(200, 'PERSISTED_QUERY_NOT_FOUND', 'PersistedQueryNotFound');
        setParams({ ...params, query });
      } else if (typeof params.query === 'string' && hash('sha256', params.query) === sha256Hash) {
        queriesByHash.set(sha256Hash, params.query);
      } else {
        throw createHttpError(400, 'BAD_REQUEST', 'extensions.persistedQuery.sha256Hash is not the SHA-256 of query');
      }
    },
  };
}
