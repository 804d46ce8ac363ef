// The package's entry point: everything that a plugin is written against. docs/batches.md shows it in use.

export { z } from 'zod';
export type { Effort } from './packing/effort.ts';
export type { Item } from './packing/item.ts';
export type { Plugin } from './packing/registry.ts';
export { defineStrategy, type Strategy } from './packing/strategy.ts';
export type { Trial } from './packing/trial.ts';
export {
  type Candidate,
  defineFilter,
  defineWeigher,
  type Filter,
  type Host,
  type Provider,
  type RequestContext,
  type SchedulingContext,
  type Weigher,
} from './policies/plugin-api.ts';
