import pMap from 'p-map';
import type { PolicySpec } from '../../domain/policy.ts';
import { type Client, WRITE_CONCURRENCY } from '../client/client.ts';
import type { RemoteProvider } from '../client/remote-fleet.ts';
import { hasErrorCode } from '../exit.ts';
import { type FleetDescription, listProviders } from '../files/description.ts';
import { runWithProgress } from '../terminal.ts';
import type { Difference } from './difference.ts';
import type { RemoteFleet } from './plan.ts';
import { listOmitted, RemoteProviderIndex } from './plan-trees.ts';
import { QueueHierarchy } from './queue-hierarchy.ts';
import { formatRecordName, RECORD_TYPES } from './record-types.ts';

/** A record, or a subtree of providers, that the server has and the file omits. */
export interface PruneTarget {
  readonly kind: Difference['kind'];
  readonly name: string;
  readonly isInUse: boolean;
  /** In execution order: children precede their parent. */
  readonly deletions: readonly { readonly name: string; readonly mutation: string; readonly input: object }[];
}

/** Considers only the sections that the file has, so that a list of hosts does not delete every quota. */
export function findPruneTargets(
  file: FleetDescription,
  desired: FleetDescription,
  current: RemoteFleet,
): PruneTarget[] {
  const index = new RemoteProviderIndex(current.providers);
  const inputs = new Map(listProviders(desired).map((input) => [index.findMatch(input), input]));
  const omittedSubtrees = current.providers.flatMap((provider) => {
    const parent = index.getParent(provider);
    return inputs.has(provider) || (parent && !inputs.has(parent)) ? [] : [listOmitted(provider, inputs)];
  });
  const isPruned = ([root]: RemoteProvider[]): boolean => {
    const parent = index.getParent(root as RemoteProvider);
    // If the parent lists its children, `syncProviderTrees` deletes the others.
    return !!file.providers && !(parent && inputs.get(parent)?.children);
  };
  const isInUse = (subtree: RemoteProvider[]): boolean =>
    subtree.some(({ usage }) => usage.some(({ used }) => used > 0));
  const providerTargets = omittedSubtrees.filter(isPruned).map(
    (subtree): PruneTarget => ({
      kind: 'provider',
      name: (subtree[0] as RemoteProvider).name,
      isInUse: isInUse(subtree),
      deletions: subtree
        .toReversed()
        .map(({ id, name }) => ({ name, mutation: 'deleteResourceProvider', input: { id } })),
    }),
  );

  const retained = omittedSubtrees.filter((subtree) => !file.providers || isInUse(subtree)).flat();
  const policyNames = new Set(desired.policies?.map(({ input }) => input.name));
  const retainedPolicies = file.policies ? [] : (current.policies as readonly PolicySpec[]);
  const referencedIds = new Set([
    ...retained.flatMap(({ aggregates }) => aggregates.map(({ id }) => id)),
    ...inputs
      .entries()
      .flatMap(([provider, input]) => (input.aggregates ? [] : (provider?.aggregates.map(({ id }) => id) ?? []))),
    ...retainedPolicies.filter(({ name }) => !policyNames.has(name)).map(({ scope }) => scope.aggregateId),
  ]);
  const aggregateTargets = file.aggregates ? findAggregateTargets(desired, current, referencedIds) : [];
  const { queue = [], other = [] } = Object.groupBy(findRecordTargets(desired, current), ({ kind }) =>
    kind === 'queue' ? kind : 'other',
  );
  return [...other, ...orderQueueTargets(queue, desired, current), ...providerTargets, ...aggregateTargets];
}

/** Puts children before their parents, and marks the ancestors of every remaining queue as in use. */
function orderQueueTargets(
  targets: readonly PruneTarget[],
  desired: FleetDescription,
  current: RemoteFleet,
): PruneTarget[] {
  const hierarchy = new QueueHierarchy(current.queues, desired.queues);
  const remaining = [...(desired.queues ?? []).map(({ input }) => input), ...targets.filter(({ isInUse }) => isInUse)];
  const ancestorNames = new Set(remaining.flatMap(({ name }) => hierarchy.listAncestors(name)));
  return targets
    .map((target) => ({ ...target, isInUse: target.isInUse || ancestorNames.has(target.name) }))
    .sort((a, b) => hierarchy.listAncestors(b.name).length - hierarchy.listAncestors(a.name).length);
}

function findRecordTargets(desired: FleetDescription, current: RemoteFleet): PruneTarget[] {
  return RECORD_TYPES.filter(({ section }) => desired[section]).flatMap((type) => {
    const desiredNames = new Set(desired[type.section]?.map(({ input }) => formatRecordName(type, input)));
    return (current[type.section] ?? []).flatMap((record) => {
      const name = formatRecordName(type, record);
      const deletions = [{ name, mutation: `delete${type.typeName}`, input: type.getKey(record) }];
      return desiredNames.has(name) ? [] : { kind: type.kind, name, isInUse: !!type.isInUse?.(record), deletions };
    });
  });
}

/** `referencedIds` are the aggregates that providers and policies outside the file will still refer to. */
function findAggregateTargets(
  desired: FleetDescription,
  current: RemoteFleet,
  referencedIds: ReadonlySet<string | null>,
): PruneTarget[] {
  const desiredIds = new Set([
    ...(desired.aggregates ?? []).map(({ input }) => input.id),
    ...listProviders(desired).flatMap(({ aggregates }) => aggregates ?? []),
    ...(desired.policies ?? []).map(({ input }) => input.scope?.aggregateId),
  ]);
  return current.aggregates
    .filter(({ id }) => !desiredIds.has(id))
    .map(({ id, name }) => ({
      kind: 'aggregate',
      name: name ?? id,
      isInUse: referencedIds.has(id),
      deletions: [{ name: name ?? id, mutation: 'deleteAggregate', input: { id } }],
    }));
}

export function listPruneDifferences(targets: readonly PruneTarget[]): Difference[] {
  return targets.flatMap(({ kind, deletions }) =>
    deletions.toReversed().map(({ name }): Difference => ({ action: 'delete', kind, name, changes: [] })),
  );
}

/** Returns the targets that were deleted. The server rejects the deletion of one that has come into use. */
export function deleteTargets(client: Client, targets: readonly PruneTarget[]): Promise<PruneTarget[]> {
  return runWithProgress('Pruning', targets.length, async (advance) => {
    const deleted = new Set<PruneTarget>();
    const deleteTarget = async (target: PruneTarget): Promise<void> => {
      try {
        for (const { mutation, input } of target.deletions) await client.mutate(mutation, input);
        deleted.add(target);
      } catch (error) {
        if (!hasErrorCode(error, 'IN_USE')) throw error;
      }
      advance(1);
    };
    // Aggregates come last, after their members and policies. Queues must be deleted in order.
    for (const [kind, group] of Map.groupBy(targets, ({ kind }) => kind)) {
      await pMap(group, deleteTarget, { concurrency: kind === 'queue' ? 1 : WRITE_CONCURRENCY });
    }
    return targets.filter((target) => deleted.has(target));
  });
}
