import type { z } from 'zod';
import { DomainError, type FieldPath, withFieldPath } from '../domain/errors.ts';
import { parseInput, uuidInput } from '../domain/input.ts';
import { type Inventory, reportedInventoriesInput } from '../domain/inventory.ts';
import { LIMITS } from '../domain/limits.ts';
import {
  cordonReasonInput,
  mergeContents,
  type ProviderContents,
  providerContentsInput,
  providerNameInput,
} from '../domain/provider.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Provider } from '../fleet/provider.ts';
import type { IndexTransaction } from '../fleet/transaction.ts';
import { type Resumable, runToCompletion } from '../lib/time-slicer.ts';
import type { Command } from './command.ts';
import { ensureName } from './names.ts';
import { addProvider, checkNameIsUnique, editProvider, type ProviderEdit, removeProvider } from './provider-edits.ts';

const strictNodeInput = providerContentsInput.extend({
  id: uuidInput.nullish(),
  name: providerNameInput,
  cordonReason: cordonReasonInput,
});
const nodeInput = strictNodeInput.extend({ inventories: reportedInventoriesInput.nullish() });

export interface ProviderTreeInput extends z.input<typeof nodeInput> {
  readonly children?: readonly ProviderTreeInput[] | null | undefined;
}

/** One provider of the description. */
interface TreeNode {
  readonly id: string | null | undefined;
  readonly name: string;
  readonly cordonReason: string | null | undefined;
  contents: ProviderContents;
  /** The index of its parent in the list of nodes, or null for a root. */
  readonly parentIndex: number | null;
  readonly field: FieldPath;
  /** Whether the description says which children it has. */
  readonly listsChildren: boolean;
}

export interface SyncInput {
  readonly trees: readonly ProviderTreeInput[];
  /** For a description that a person wrote: omitting an allocated device, or a total of 0, is an error. */
  readonly strict?: boolean | null | undefined;
}

const NODES_PER_STEP = 16;

/** Makes whole trees match a description, and returns the ids of their roots. It validates the input in `prepare`. */
export function syncProviderTrees(input: SyncInput): Command<string[]> {
  const isStrict = input.strict ?? false;
  let preparedNodes: TreeNode[] | undefined;
  return {
    name: 'syncProviderTrees',
    *prepare({ fleet }) {
      preparedNodes = yield* parseProviderTrees(input);
      yield* shareUnchangedLists(fleet, preparedNodes);
    },
    run(transaction) {
      const { fleet } = transaction;
      const nodes = preparedNodes ?? runToCompletion(parseProviderTrees(input));
      const describedIds = resolveIds(transaction, nodes);
      const ids = [...describedIds];
      const newlyNamedNodes: TreeNode[] = [];
      // Parents go first, so each provider moves below a parent whose own position is final, and no cycle can form.
      const providers = nodes.map((node, index) => {
        const id = ids[index] as string;
        const provider = fleet.trees.get(id);
        const parentId = node.parentIndex === null ? null : (ids[node.parentIndex] as string);
        if (provider?.name !== node.name) newlyNamedNodes.push(node);
        withFieldPath(node.field, () => writeNode(transaction, node, provider ?? id, parentId, isStrict));
        return provider ?? (fleet.trees.get(id) as Provider);
      });
      nodes.forEach(({ listsChildren, field }, index) => {
        const provider = providers[index] as Provider;
        if (!listsChildren || provider.children.length === 0) return;
        withFieldPath([...field, 'children'], () =>
          removeMissingChildren(transaction, provider, describedIds, isStrict),
        );
      });
      for (const { field, name } of newlyNamedNodes) withFieldPath(field, () => checkNameIsUnique(fleet, name));
      return ids.filter((_, index) => nodes[index]?.parentIndex === null);
    },
  };
}

/** Validates a description, and returns its providers with each parent before its children. */
export function* parseProviderTrees({ trees, strict }: SyncInput): Resumable<TreeNode[]> {
  const nodes: TreeNode[] = [];
  const names = new Set<string>();
  function* visitTrees(
    siblings: readonly ProviderTreeInput[],
    parentIndex: number | null,
    listField: FieldPath,
    depth: number,
  ): Resumable {
    for (const [index, tree] of siblings.entries()) {
      const field = [...listField, index];
      if (nodes.length === LIMITS.providersPerSync) {
        throw new DomainError('INVALID', `One call may describe at most ${LIMITS.providersPerSync} providers`, {
          field,
        });
      }
      if (depth > LIMITS.treeDepth) {
        throw new DomainError('INVALID', `A tree may be at most ${LIMITS.treeDepth} levels deep`, { field });
      }
      const contents = withFieldPath(field, () => parseInput(strict ? strictNodeInput : nodeInput, tree));
      const { id, name, cordonReason } = contents;
      addDistinct(names, name, field, 'name');
      nodes.push({ id, name, cordonReason, contents, parentIndex, field, listsChildren: !!tree.children });
      if (nodes.length % NODES_PER_STEP === 0) yield;
      if (tree.children?.length) yield* visitTrees(tree.children, nodes.length - 1, [...field, 'children'], depth + 1);
    }
  }
  yield* visitTrees(trees, null, ['trees'], 1);
  return nodes;
}

/**
 * Replaces each list that equals the stored one by the stored object, so that `run` compares it by identity.
 * If the provider changes before `run`, the list is only compared by value again.
 */
function* shareUnchangedLists(fleet: Fleet, nodes: readonly TreeNode[]): Resumable {
  for (const [index, node] of nodes.entries()) {
    const provider = node.id ? fleet.trees.get(node.id) : fleet.trees.findByName(node.name)[0];
    if (provider) {
      const { inventories, traits, aggregates, capabilities } = node.contents;
      const merged = mergeContents(provider.record, node.contents);
      node.contents = {
        inventories: inventories && merged.inventories,
        traits: traits && merged.traits,
        aggregates: aggregates && merged.aggregates,
        capabilities: capabilities && merged.capabilities,
      };
    }
    if (index % NODES_PER_STEP === 0) yield;
  }
}

function addDistinct(values: Set<string>, value: string, field: FieldPath, key: 'id' | 'name'): void {
  if (values.size < values.add(value).size) return;
  throw new DomainError('INVALID', `The ${key} "${value}" is given more than once`, { field: [...field, key] });
}

/** Returns the ids in the order of `nodes`. A node matches by id, else by name. One that matches nothing gets a new id. */
function resolveIds(transaction: IndexTransaction, nodes: readonly TreeNode[]): Set<string> {
  const ids = new Set<string>();
  for (const { id, name, field } of nodes) {
    addDistinct(ids, id ?? transaction.fleet.trees.findByName(name)[0]?.id ?? transaction.generateId(), field, 'id');
  }
  return ids;
}

/** `target` is the existing provider, or the id of a new one. */
function writeNode(
  transaction: IndexTransaction,
  { name, cordonReason, contents }: TreeNode,
  target: Provider | string,
  parentId: string | null,
  isStrict: boolean,
): void {
  const { traits, aggregates, capabilities } = contents;
  let { inventories } = contents;
  const previous = typeof target === 'string' ? undefined : target.record;
  if (inventories && inventories !== previous?.inventories) {
    for (const { resourceClass } of inventories) ensureName(transaction, 'resourceClass', resourceClass);
    if (typeof target !== 'string' && !isStrict) inventories = retainUsedInventories(target, inventories);
  }
  if (traits && traits !== previous?.traits) for (const trait of traits) ensureName(transaction, 'trait', trait);
  const edit: ProviderEdit = { name, parentId, cordonReason, inventories, traits, aggregates, capabilities };
  if (typeof target !== 'string') {
    editProvider(transaction, target, edit);
    return;
  }
  const index = inventories?.findIndex(({ total }) => total === 0) ?? -1;
  if (index >= 0) {
    const field = ['inventories', index, 'total'];
    throw new DomainError('INVALID', 'total must be at least 1 for a new provider', { field });
  }
  addProvider(transaction, target, name, edit);
}

/**
 * The `reported` inventories with a positive total, plus those of `provider` that are missing and still allocated.
 * These become fully reserved: their consumers stay, and nothing new is placed on them.
 */
function retainUsedInventories(provider: Provider, reported: readonly Inventory[]): Inventory[] {
  const present = reported.filter(({ total }) => total > 0);
  const retained = provider
    .findUsedInventoriesExcept(present)
    .map((inventory) => ({ ...inventory, reserved: inventory.total }));
  return [...present, ...retained];
}

/** Removes the other children of `parent`. One that is still allocated stays, with no capacity, until a later sync. */
function removeMissingChildren(
  transaction: IndexTransaction,
  parent: Provider,
  describedIds: ReadonlySet<string>,
  isStrict: boolean,
): void {
  const { fleet } = transaction;
  const missing = parent.children.filter((child) => !describedIds.has(child.id)).flatMap((child) => child.getSubtree());
  for (const provider of missing.reverse()) {
    if (isStrict || (provider.allocationCount === 0 && provider.children.length === 0)) {
      removeProvider(transaction, provider);
      continue;
    }
    // A replacement device may have taken its name.
    const name = fleet.trees.findByName(provider.name).length > 1 ? `removed-${provider.id}` : provider.name;
    editProvider(transaction, provider, { name, inventories: retainUsedInventories(provider, []) });
  }
}
