import type { z } from 'zod';
import type { setAggregate } from '../../commands/aggregates.ts';
import type { setQueue } from '../../commands/queues.ts';
import type { setQuota } from '../../commands/quotas.ts';
import type { setServerGroup } from '../../commands/server-groups.ts';
import type { ProviderTreeInput } from '../../commands/sync-provider-trees.ts';
import type { DomainError, FieldPath } from '../../domain/errors.ts';
import type { policyInput } from '../../domain/policy.ts';
import type { FileError } from './text.ts';

export type AggregateInput = Pick<Parameters<typeof setAggregate>[0], 'id' | 'name' | 'zone' | 'metadata'>;
export type PolicyInput = z.input<typeof policyInput>;
export type QueueInput = Parameters<typeof setQueue>[0];
export type QuotaInput = Parameters<typeof setQuota>[0];
export type ServerGroupInput = Parameters<typeof setServerGroup>[0];

/** A command's input, with the source location of its fields. */
export interface FileEntry<Input> {
  readonly input: Input;
  createError(field: FieldPath, message: string): FileError;
}

/** The aggregate that a CSV's `zone` or `metadata:KEY` cell implies. Its other metadata is retained. */
export interface ImpliedAggregate extends AggregateInput {
  readonly name: string;
}

/**
 * The contents of a fleet file. A section that the file omits is undefined. Before `resolveFleet`, it is not validated,
 * and aggregates may be referenced by name.
 */
export interface FleetDescription {
  readonly aggregates?: FileEntry<AggregateInput>[] | undefined;
  readonly impliedAggregates?: FileEntry<ImpliedAggregate>[] | undefined;
  readonly providers?: FileEntry<ProviderTreeInput>[] | undefined;
  readonly policies?: FileEntry<PolicyInput>[] | undefined;
  readonly queues?: FileEntry<QueueInput>[] | undefined;
  readonly quotas?: FileEntry<QuotaInput>[] | undefined;
  readonly serverGroups?: FileEntry<ServerGroupInput>[] | undefined;
}

export interface TreeNode {
  readonly provider: ProviderTreeInput;
  readonly parent: ProviderTreeInput | undefined;
  /** Relative to the root. */
  readonly field: FieldPath;
}

/** Traverses a tree in pre-order. */
export function* walkTree(
  provider: ProviderTreeInput,
  parent?: ProviderTreeInput,
  field: FieldPath = [],
): Generator<TreeNode> {
  yield { provider, parent, field };
  for (const [index, child] of (provider.children ?? []).entries()) {
    yield* walkTree(child, provider, [...field, 'children', index]);
  }
}

export function listProviders({ providers = [] }: FleetDescription): ProviderTreeInput[] {
  return providers.flatMap(({ input }) => Array.from(walkTree(input), ({ provider }) => provider));
}

/** Locates a command's error in the file. The first `prefixLength` segments of its field path lead to `entry`. */
export function toFileError(
  entry: FileEntry<unknown>,
  { field, message }: Pick<DomainError, 'field' | 'message'>,
  prefixLength = 0,
): FileError {
  // The message may begin with the API's field path, which differs from the file's.
  const paths = field.map((_, start) => `${field.slice(start).join('.')}: `);
  const prefix = paths.find((path) => message.startsWith(path)) ?? '';
  return entry.createError(field.slice(prefixLength), message.slice(prefix.length));
}
