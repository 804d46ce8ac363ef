import { createHash } from 'node:crypto';
import type { ProviderTreeInput } from '../../src/commands/sync-provider-trees.ts';
import { SHARING_TRAIT } from '../../src/domain/names.ts';

/** The UUID that a provider or an aggregate of this name has in tests. */
export function getProviderId(name: string): string {
  const hex = createHash('sha256').update(name).digest('hex');
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
}

/** "VCPU:2,DISK_GB:10" as a list of amounts. */
export function parseAmounts(text: string): { resourceClass: string; amount: number }[] {
  return [...text.matchAll(/(\w+):\s*(-?\d+)/g)].map(([, name, amount]) => ({
    resourceClass: name!,
    amount: Number(amount),
  }));
}

/**
 * Provider trees from a short notation, with ids from `getProviderId`:
 *
 *   cn1..3{VCPU:8,DISK_GB:100} @A +HW_CPU_X86_AVX2 GPU_Count=2; pool{DISK_GB:500} @A shares
 *   cn{DISK_GB:100} > (numa0{VCPU:4} > gpu0..1{PGPU:1}), numa1{VCPU:4}
 *
 * ";" or a new line separates trees, ">" precedes children, "@" names an aggregate, "+" a trait and "=" a capability.
 * A range repeats a provider; the children of a repeated one are called "cn1-numa0", "cn2-numa0" and so on.
 */
export function parseTrees(notation: string): ProviderTreeInput[] {
  const tokens = notation.match(/\{[^}]*\}|[;\n>,()]|[^\s;>,(){}@+]+|[@+][\w-]+/g) ?? [];
  const consumeToken = (token: string): boolean => tokens[0] === token && tokens.shift() !== undefined;

  function parseProvider(): any[] {
    if (consumeToken('(')) {
      const inner = parseProvider();
      consumeToken(')');
      return inner;
    }
    const name = tokens.shift()!;
    const contents: any = { inventories: [], traits: [], aggregates: [], capabilities: [], children: [] };
    while (tokens[0] && !';\n>,()'.includes(tokens[0])) applyAttribute(contents, tokens.shift()!);
    if (consumeToken('>')) {
      do contents.children.push(...parseProvider());
      while (consumeToken(','));
    }
    const [, stem, from, to] = name.match(/^(.*?)(\d+)\.\.(\d+)$/) ?? [];
    if (!from) return [{ name, ...contents }];
    return Array.from({ length: Number(to) - Number(from) + 1 }, (_, index) => {
      const copy = `${stem}${Number(from) + index}`;
      return { ...renameTree(contents, (child) => `${copy}-${child}`), name: copy };
    });
  }

  const roots: any[] = [];
  while (tokens.length > 0) if (!consumeToken(';') && !consumeToken('\n')) roots.push(...parseProvider());
  return roots.map(assignIds);
}

function applyAttribute(contents: any, token: string): void {
  if (token.startsWith('{')) {
    contents.inventories = parseAmounts(token).map(({ resourceClass, amount }) => ({ resourceClass, total: amount }));
  } else if (token.startsWith('@')) contents.aggregates.push(getProviderId(token.slice(1)));
  else if (token.startsWith('+')) contents.traits.push(token.slice(1));
  else if (token === 'shares') contents.traits.push(SHARING_TRAIT);
  else {
    const [key, value] = token.split('=');
    if (value === undefined) throw new Error(`The fleet notation has no "${token}"`);
    contents.capabilities.push({ key, value: Number.isNaN(Number(value)) ? value : Number(value) });
  }
}

function renameTree(tree: any, rename: (name: string) => string): any {
  return { ...tree, name: rename(tree.name), children: tree.children.map((child: any) => renameTree(child, rename)) };
}

function assignIds(tree: any): ProviderTreeInput {
  return { ...tree, id: getProviderId(tree.name), children: tree.children.map(assignIds) };
}
