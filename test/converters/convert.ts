import { execFileSync } from 'node:child_process';
import { CLI } from '../support/processes.ts';

export function runCommand(command: string, args: string[], options: object = {}): string {
  return execFileSync(command, args, { encoding: 'utf8', stdio: 'pipe', ...options });
}

export function convertToHosts(args: string[], input = ''): any[] {
  return JSON.parse(runCommand(process.execPath, [CLI, 'convert', '--json', ...args], { input })).providers;
}

/** The non-zero totals of `resourceClass` in a tree, in pre-order. */
export function listTotals(provider: any, resourceClass: string): number[] {
  const inventory = provider.inventories?.[resourceClass];
  const childTotals = provider.children?.flatMap((child: any) => listTotals(child, resourceClass)) ?? [];
  return inventory ? [inventory.total ?? inventory, ...childTotals] : childTotals;
}

export function sumTotals(provider: any, resourceClass: string): number {
  return listTotals(provider, resourceClass).reduce((sum, total) => sum + total, 0);
}
