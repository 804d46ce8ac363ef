import type { AggregateRecord } from '../domain/aggregate.ts';
import type { Provider } from '../fleet/provider.ts';
import { builder } from './builder.ts';
import { defineConnection } from './connection.ts';

// The types that refer to each other. Each is implemented in its own file.

export const ResourceProvider = builder.objectRef<Provider>('ResourceProvider');
export const ResourceProviderConnection = defineConnection(ResourceProvider);

export const Aggregate = builder.objectRef<AggregateRecord>('Aggregate');
