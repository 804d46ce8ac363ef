import type { ProviderTreeInput } from '../../commands/sync-provider-trees.ts';
import { LIMITS } from '../../domain/limits.ts';
import { providerContentsInput } from '../../domain/provider.ts';
import type { RemoteProvider } from '../client/remote-fleet.ts';
import { type FileEntry, toFileError, walkTree } from '../files/description.ts';
import { type Difference, diffRecord } from './difference.ts';
import { type AggregateNamer, serializeContents, serializeRemoteContents } from './serialize.ts';
import type { Step } from './step.ts';

type Tree = FileEntry<ProviderTreeInput>;

/** Matches a file's providers to the server's, by the same rule as `syncProviderTrees`. */
export class RemoteProviderIndex {
  readonly #byId = new Map<string, RemoteProvider>();
  readonly #byName = new Map<string, RemoteProvider>();
  readonly #roots = new Map<RemoteProvider, RemoteProvider>();

  constructor(providers: readonly RemoteProvider[]) {
    for (const provider of providers) {
      this.#byId.set(provider.id, provider);
      this.#byName.set(provider.name, provider);
      const parent = this.getParent(provider);
      this.#roots.set(provider, (parent && this.#roots.get(parent)) ?? provider);
    }
  }

  findMatch({ id, name }: ProviderTreeInput): RemoteProvider | undefined {
    return id ? this.#byId.get(id.toLowerCase()) : this.#byName.get(name);
  }

  getParent({ parentId }: RemoteProvider): RemoteProvider | undefined {
    return this.#byId.get(parentId ?? '');
  }

  /** The roots of the server's trees that share a provider or a name with a tree of the file. */
  getAffectedRoots({ input }: Tree): RemoteProvider[] {
    const affected = [...walkTree(input)].flatMap(({ provider }) => [
      this.findMatch(provider),
      this.#byName.get(provider.name),
    ]);
    return [...new Set(affected.flatMap((provider) => (provider && this.#roots.get(provider)) ?? []))];
  }
}

/** `root` and its descendants, parents first, without the subtrees of the providers that the file describes. */
export function listOmitted(
  root: RemoteProvider,
  described: Pick<ReadonlySet<RemoteProvider>, 'has'>,
): RemoteProvider[] {
  return described.has(root) ? [] : [root, ...root.children.flatMap((child) => listOmitted(child, described))];
}

/** Batches the trees that differ into as few calls as the server's limits allow. */
export function planTreeSteps(
  trees: readonly Tree[],
  providers: readonly RemoteProvider[],
  getName: AggregateNamer,
): Step[] {
  const current = new RemoteProviderIndex(providers);
  const calls: { trees: Tree[]; differences: Difference[]; providers: number; bytes: number }[] = [];
  for (const group of groupDependentTrees(trees, current)) {
    const differences = diffTrees(group, current, getName);
    if (differences.length === 0) continue;
    const providers = group.reduce((count, { input }) => count + [...walkTree(input)].length, 0);
    const bytes = Buffer.byteLength(JSON.stringify(group.map(({ input }) => input)));
    let call = calls.at(-1);
    if (!call || call.providers + providers > LIMITS.providersPerSync || call.bytes + bytes > LIMITS.bodyBytes / 2) {
      call = { trees: [], differences: [], providers: 0, bytes: 0 };
      calls.push(call);
    }
    for (const tree of group) call.trees.push(tree);
    for (const difference of differences) call.differences.push(difference);
    call.providers += providers;
    call.bytes += bytes;
  }
  return calls.map(({ trees, differences }) => ({
    mutation: 'syncProviderTrees',
    input: { trees: trees.map(({ input }) => input), strict: true },
    differences,
    canDryRun: true,
    locateError(error) {
      const tree = trees[Number(error.field[1])];
      return tree ? toFileError(tree, error, 2) : error;
    },
  }));
}

/**
 * Groups the trees between which a provider or a name moves. They must be in one call: synchronising the source
 * tree alone would delete the provider.
 */
function groupDependentTrees(trees: readonly Tree[], current: RemoteProviderIndex): Tree[][] {
  const rootsByTree = new Map(trees.map((tree) => [tree, current.getAffectedRoots(tree)]));
  const treesByRoot = new Map<RemoteProvider, Tree[]>();
  for (const [tree, roots] of rootsByTree) for (const root of roots) treesByRoot.getOrInsert(root, []).push(tree);

  const groups: Tree[][] = [];
  // Breadth-first search. Visited trees are deleted from `rootsByTree`, so each is in one group.
  for (const [first] of rootsByTree) {
    const group = new Set([first]);
    for (const tree of group) {
      for (const root of rootsByTree.get(tree) ?? []) {
        for (const other of treesByRoot.get(root) ?? []) group.add(other);
        treesByRoot.delete(root);
      }
      rootsByTree.delete(tree);
    }
    groups.push([...group]);
  }
  return groups;
}

function diffTrees(group: readonly Tree[], current: RemoteProviderIndex, getName: AggregateNamer): Difference[] {
  const nodes = group.flatMap(({ input }) => [...walkTree(input)]);
  const described = new Set(nodes.map(({ provider }) => current.findMatch(provider)));
  const listDeletions = (provider: RemoteProvider): Difference[] =>
    listOmitted(provider, described).map(({ name }) => ({ action: 'delete', kind: 'provider', name, changes: [] }));

  return nodes.flatMap(({ provider, parent }) => {
    const { name } = provider;
    const existing = current.findMatch(provider);
    const desired = {
      name,
      parent: parent?.name ?? null,
      ...serializeContents(providerContentsInput.parse(provider), getName),
      cordonReason: provider.cordonReason,
    };
    if (!existing) return diffRecord('provider', name, undefined, desired);
    const existingParent = current.getParent(existing);
    const hasSameParent = parent && existingParent && current.findMatch(parent) === existingParent;
    const before = {
      name: existing.name,
      parent: hasSameParent ? parent.name : existingParent?.name,
      ...serializeRemoteContents(existing, getName),
    };
    return [
      ...diffRecord('provider', name, before, desired),
      ...(provider.children ? existing.children.flatMap(listDeletions) : []),
    ];
  });
}
