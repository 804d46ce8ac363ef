import { setQueue } from '../../commands/queues.ts';
import { setQuota } from '../../commands/quotas.ts';
import { setServerGroup } from '../../commands/server-groups.ts';
import { type ProviderTreeInput, parseProviderTrees } from '../../commands/sync-provider-trees.ts';
import type { AggregateRecord } from '../../domain/aggregate.ts';
import type { FieldPath } from '../../domain/errors.ts';
import { parseInput } from '../../domain/input.ts';
import { isCustomName, NAME_KIND_LABELS, type NameKind, STANDARD_NAMES } from '../../domain/names.ts';
import { policyInput } from '../../domain/policy.ts';
import type { ProviderRecord } from '../../domain/provider.ts';
import { runToCompletion } from '../../lib/time-slicer.ts';
import { AggregateResolver } from './aggregate-resolver.ts';
import { type FileEntry, type FleetDescription, type PolicyInput, walkTree } from './description.ts';
import { foldCase, SpellingIndex } from './spelling.ts';
import type { ErrorFactory } from './text.ts';
import { createUniquenessCheck, validateEntry } from './validation.ts';

/**
 * Validates a description by the commands' own rules, and replaces aggregate names with ids. A name that is neither in
 * the file nor in `existingAggregates` adds an aggregate.
 */
export function resolveFleet(
  description: FleetDescription,
  existingAggregates: readonly AggregateRecord[] = [],
): FleetDescription {
  const aggregates = new AggregateResolver(existingAggregates, description);
  const checkProviderIsUnique = createUniquenessCheck();
  const providers = description.providers?.map((entry) => {
    const resolveTree = (tree: ProviderTreeInput, field: FieldPath): ProviderTreeInput => ({
      ...tree,
      aggregates: tree.aggregates?.map((name, index) =>
        aggregates.resolveId(name, entry, [...field, 'aggregates', index]),
      ),
      children: tree.children?.map((child, index) => resolveTree(child, [...field, 'children', index])),
    });
    const resolved = { ...entry, input: resolveTree(entry.input, []) };
    validateEntry(resolved, (tree) => runToCompletion(parseProviderTrees({ trees: [tree], strict: true })), 2);
    for (const { provider, field } of walkTree(resolved.input)) {
      const classes = provider.inventories?.map(({ resourceClass }) => resourceClass);
      checkProviderIsUnique(entry, { name: provider.name, id: provider.id?.toLowerCase() }, field);
      checkNames(entry, [...field, 'inventories'], 'resourceClass', classes);
      checkNames(entry, [...field, 'traits'], 'trait', provider.traits);
    }
    return resolved;
  });
  const policies = description.policies?.map((entry): FileEntry<PolicyInput> => {
    const { scope } = entry.input;
    const aggregateId = scope?.aggregateId && aggregates.resolveId(scope.aggregateId, entry, ['scope', 'aggregateId']);
    return { ...entry, input: { ...entry.input, scope: { ...scope, aggregateId } } };
  });
  const { queues, quotas, serverGroups } = description;
  const validatePolicy = (policy: PolicyInput): unknown => parseInput(policyInput, policy);
  validateRecords(policies, validatePolicy, ({ name }) => ({ name }));
  validateRecords(queues, setQueue, ({ name }) => ({ name }));
  validateRecords(quotas, setQuota, ({ projectId }) => ({ projectId }));
  validateRecords(serverGroups, setServerGroup, ({ projectId, name }) => ({ name: `${projectId}/${name}` }));
  return { aggregates: aggregates.entries, providers, policies, queues, quotas, serverGroups };
}

/** Rejects provider names and capability keys that resemble others in the file or in `existing`. */
export function resolveProviderSpellings(
  description: FleetDescription,
  existing: readonly Pick<ProviderRecord, 'name' | 'capabilities'>[] = [],
): FleetDescription {
  const names = new SpellingIndex('provider', new Set(existing.map(({ name }) => name)), foldCase);
  const existingKeys = existing.flatMap(({ capabilities }) => capabilities.map(({ key }) => key));
  const keys = new SpellingIndex('capability', existingKeys);
  const providers = description.providers?.map((entry) => {
    const createError = (...field: FieldPath): ErrorFactory => entry.createError.bind(entry, field);
    const resolveTree = (tree: ProviderTreeInput, field: FieldPath): ProviderTreeInput => ({
      ...tree,
      // An id identifies the provider, so its name may be anything, including a rename that changes only case.
      name: tree.id ? names.add(tree.name) : names.resolve(tree.name, createError(...field, 'name')),
      capabilities: tree.capabilities?.map(({ key, value }, index, siblings) => ({
        key: keys.resolve(key, createError(...field, 'capabilities', index), siblings),
        value,
      })),
      children: tree.children?.map((child, index) => resolveTree(child, [...field, 'children', index])),
    });
    return { ...entry, input: resolveTree(entry.input, []) };
  });
  return { ...description, providers };
}

function validateRecords<Input>(
  entries: readonly FileEntry<Input>[] | undefined,
  validate: (input: Input) => unknown,
  getKey: (input: Input) => Record<string, string>,
): void {
  const checkIsUnique = createUniquenessCheck();
  for (const entry of entries ?? []) {
    validateEntry(entry, validate);
    checkIsUnique(entry, getKey(entry.input));
  }
}

/** The server would reject a misspelt name too, but only after the preceding trees were written. */
function checkNames(
  entry: FileEntry<unknown>,
  field: FieldPath,
  kind: NameKind,
  names?: readonly string[] | null,
): void {
  const index = names?.findIndex((name) => !STANDARD_NAMES[kind].has(name) && !isCustomName(name)) ?? -1;
  if (index < 0) return;
  const message = `${names?.[index]} is not a standard ${NAME_KIND_LABELS[kind]}. Custom names begin with CUSTOM_`;
  throw entry.createError([...field, index], message);
}
