import type { Client, ClientOptions } from '../client/client.ts';
import { fetchProviders, type ProviderNode } from '../client/remote-fleet.ts';
import { selectProviders } from '../client/select-providers.ts';
import { type Cell, formatTable, formatUsageBar, printJson, printLines } from '../terminal.ts';

export interface TreeOptions extends ClientOptions {
  readonly traits?: boolean;
}

interface TreeFields {
  readonly cordonReason: string | null;
  readonly traits: readonly string[];
  readonly inventories: readonly { readonly resourceClass: string; readonly used: number; readonly capacity: number }[];
}
const TREE_SELECTION = 'cordonReason traits inventories { resourceClass used capacity }';

export async function printTree(client: Client, options: TreeOptions, names: readonly string[]): Promise<void> {
  const subtrees = await fetchSubtrees(client, names);
  if (options.json) return printJson(subtrees);
  if (subtrees.length === 0) return printLines(['There are no providers yet. "berth apply" adds them from a file.']);
  const header = ['PROVIDER', 'CLASS', 'USAGE', 'USED', 'CAPACITY', options.traits ? 'TRAITS' : ''];
  const rows = subtrees.flatMap((subtree) => buildRows(subtree, '', '', options));
  return printLines([formatTable(header, rows)]);
}

/** Fetches the providers `names`, or all roots if it is empty. */
async function fetchSubtrees(client: Client, names: readonly string[]): Promise<ProviderNode<TreeFields>[]> {
  if (names.length === 0)
    return (await fetchProviders<TreeFields>(client, TREE_SELECTION)).filter(({ parentId }) => parentId === null);
  const found = await selectProviders(client, names);
  const rootIds = found.map(({ root }) => root.id);
  const providers = await fetchProviders<TreeFields>(client, TREE_SELECTION, rootIds);
  return found.flatMap(({ id }) => providers.find((provider) => provider.id === id) ?? []);
}

/** `connector` prefixes the provider's name, and `indent` every following line. */
function buildRows(
  provider: ProviderNode<TreeFields>,
  connector: string,
  indent: string,
  options: TreeOptions,
): Cell[][] {
  const { name, cordonReason, traits, inventories, children } = provider;
  const notes = [...(options.traits ? traits : []), ...(cordonReason === null ? [] : [`(cordoned: ${cordonReason})`])];
  const [first = ['', '', '', ''], ...others] = inventories.map(({ resourceClass, used, capacity }) => [
    resourceClass,
    formatUsageBar(used, capacity),
    used,
    capacity,
  ]);
  return [
    [connector + name, ...first, notes.join(' ')],
    ...others.map((cells) => [indent + (children.length > 0 ? '│' : ''), ...cells, '']),
    ...children.flatMap((child, index) =>
      index === children.length - 1
        ? buildRows(child, `${indent}└─ `, `${indent}   `, options)
        : buildRows(child, `${indent}├─ `, `${indent}│  `, options),
    ),
  ];
}
