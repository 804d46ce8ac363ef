import { pathToFileURL } from 'node:url';
import { z } from 'zod';
import { labelInput, parseInput } from '../domain/input.ts';
import { createRegistry, type Plugin } from '../packing/registry.ts';
import type { Registry } from '../policies/registry.ts';

const method = z.custom((value) => typeof value === 'function', 'must be a function');
const named = { name: labelInput, description: z.string() };
const rule = {
  ...named,
  prepare: method,
  options: z.instanceof(z.ZodType, { error: 'must be a zod schema' }).optional(),
};

const pluginModule = z.object({
  default: z.strictObject({
    filters: z.array(z.object(rule)).optional(),
    weighers: z.array(z.object({ ...rule, weighs: z.enum(['candidates', 'hosts']) })).optional(),
    strategies: z.array(z.object({ ...named, plan: method, weigher: labelInput.optional() })).optional(),
  }),
});

/** The built-in rules and strategies, with those that each of these modules exports as its default. */
export async function loadRegistry(files: readonly string[]): Promise<Registry> {
  return createRegistry(await Promise.all(files.map(loadPlugin)));
}

async function loadPlugin(file: string): Promise<Plugin> {
  try {
    const module: { default: Plugin } = await import(pathToFileURL(file).href);
    parseInput(pluginModule, module);
    return module.default;
  } catch (cause) {
    throw new Error(`Cannot load plugin ${file}: ${cause instanceof Error ? cause.message : cause}`, { cause });
  }
}
