import { deleteInventory, setInventory, updateProvider } from '../../commands/providers.ts';
import { computeCapacity } from '../../domain/inventory.ts';
import type { ProviderRecord } from '../../domain/provider.ts';
import { requireClasses } from '../../fleet/lookup.ts';
import { type Call, NO_CONTENT, type Reply } from '../call.ts';
import {
  createConcurrentUpdateError,
  type ErrorMap,
  formatUnknownClass,
  formatUnknownProvider,
  HttpError,
  withErrorMap,
} from '../errors.ts';
import {
  createInventoryInUseError,
  formatInventory,
  formatInventoryInUse,
  type InventoryInput,
  readInventories,
  readInventory,
} from '../inventory-format.ts';
import { keyByClass } from '../resources.ts';
import { getCreateInventorySchema, getInventoriesSchema, getInventorySchema } from '../schemas.ts';

function createGenerationConflict(): HttpError {
  return createConcurrentUpdateError('resource provider generation conflict');
}

/** Python clients print allocation_ratio as received, so an integer value needs a decimal point. */
function stringifyWithFloats(value: object): string {
  return JSON.stringify(value).replace(/("allocation_ratio":\d+)(?=[,}])/g, '$1.0');
}

function createListReply({ generation, inventories, updatedAt }: ProviderRecord): Reply {
  const body = stringifyWithFloats({
    resource_provider_generation: generation,
    inventories: keyByClass(inventories, formatInventory),
  });
  return { body, modifiedAt: updatedAt };
}

function createInventoryReply({ id, generation, inventories, updatedAt }: ProviderRecord, name: string): Reply {
  const inventory = inventories.find(({ resourceClass }) => resourceClass === name);
  if (!inventory) throw new HttpError(404, `No inventory of class ${name} for ${id}`);
  const body = stringifyWithFloats({ ...formatInventory(inventory), resource_provider_generation: generation });
  return { body, modifiedAt: updatedAt };
}

function createInventoryError(verb: string, providerId: string, cause: string): HttpError {
  return new HttpError(400, `Unable to ${verb} inventory for resource provider ${providerId}: ${cause}`);
}

function checkCapacity(call: Call, verb: string, providerId: string, inventory: InventoryInput): void {
  const { resourceClass, total } = inventory;
  const [reserved, allocationRatio] = [inventory.reserved ?? 0, inventory.allocationRatio ?? 1];
  const { reserveAll } = call.version;
  if (computeCapacity({ total, reserved, allocationRatio }) >= (reserveAll ? 0 : 1)) return;
  const subject = `Invalid inventory for '${resourceClass}' on resource provider '${providerId}'`;
  const cause = `${subject}. The reserved value is greater than ${reserveAll ? '' : 'or equal to '}total.`;
  throw createInventoryError(verb, providerId, cause);
}

/** Placement reports a stale generation before an invalid amount. The command checks it again under the lock. */
function checkGeneration(record: ProviderRecord, given: number): void {
  if (record.generation !== given) throw createGenerationConflict();
}

/** Sets one inventory. `check` learns whether it existed, after the command's own checks, and may throw. */
function writeInventory(
  call: Call,
  input: Parameters<typeof setInventory>[0],
  check: (exists: boolean) => void,
): Promise<ProviderRecord> {
  const command = setInventory(input, 'always');
  return call.execute({
    ...command,
    run(transaction, services) {
      const exists = transaction.fleet.trees.get(input.providerId)?.inventories.has(input.inventory.resourceClass);
      const record = command.run(transaction, services);
      check(exists ?? false);
      return record;
    },
  });
}

async function requireProviderRecord(call: Call): Promise<ProviderRecord> {
  return (await call.requirePathProvider(`${formatUnknownProvider(call.params.uuid)} : `)).record;
}

export async function listInventories(call: Call): Promise<Reply> {
  return createListReply(await requireProviderRecord(call));
}

export async function getInventory(call: Call): Promise<Reply> {
  return createInventoryReply(await requireProviderRecord(call), call.params.name);
}

export async function createInventory(call: Call): Promise<Reply> {
  const { id } = await call.requirePathProvider();
  const body = call.parseBody(getCreateInventorySchema);
  const name = body.resource_class;
  const errorMap: ErrorMap = {
    unknownClass: (reason) => createInventoryError('create', id, formatUnknownClass(reason)),
  };
  const checkIsNew = (exists: boolean): void => {
    if (!exists) return;
    throw createConcurrentUpdateError(`Update conflict: resource provider ${id} already has inventory of ${name}`);
  };
  const record = await withErrorMap(errorMap, () => {
    const inventory = readInventory(name, body);
    checkCapacity(call, 'create', id, inventory);
    return writeInventory(call, { providerId: id, inventory }, checkIsNew);
  });
  const location = `/resource_providers/${id}/inventories/${name}`;
  return { ...createInventoryReply(record, name), status: 201, location };
}

export async function updateInventory(call: Call): Promise<Reply> {
  const { id, record } = await call.requirePathProvider();
  const { name } = call.params;
  const body = call.parseBody(getInventorySchema);
  const generation = body.resource_provider_generation;
  checkGeneration(record, generation);
  const errorMap: ErrorMap = {
    providerGeneration: createGenerationConflict,
    unknownClass: (reason) => new HttpError(404, formatUnknownClass(reason)),
  };
  const checkExists = (exists: boolean): void => {
    const subject = `No inventory record with resource class for resource provider ${id}`;
    if (!exists) throw new HttpError(400, `${subject}: No inventory of class ${name} found.`);
  };
  return withErrorMap(errorMap, async () => {
    const inventory = readInventory(name, body);
    checkCapacity(call, 'update', id, inventory);
    return createInventoryReply(
      await writeInventory(call, { providerId: id, generation, inventory }, checkExists),
      name,
    );
  });
}

export async function replaceInventories(call: Call): Promise<Reply> {
  const { id, record } = await call.requirePathProvider();
  const body = call.parseBody(getInventoriesSchema);
  const generation = body.resource_provider_generation;
  checkGeneration(record, generation);
  const preface = `Unknown resource class in inventory for resource provider ${id}`;
  const errorMap: ErrorMap = {
    providerGeneration: createGenerationConflict,
    unknownClass: (reason) => new HttpError(400, `${preface}: ${formatUnknownClass(reason)}`),
    inventoryInUse: createInventoryInUseError,
  };
  return withErrorMap(errorMap, async () => {
    const inventories = readInventories(body);
    for (const inventory of inventories) checkCapacity(call, 'update', id, inventory);
    return createListReply(await call.execute(updateProvider({ id, generation, inventories }, 'always')));
  });
}

export async function removeInventory(call: Call): Promise<Reply> {
  const { id } = await call.requirePathProvider();
  const { name } = call.params;
  const missing = `No inventory of class ${name} found for delete`;
  const errorMap: ErrorMap = {
    unknownClass: (reason) => new HttpError(404, `${missing}: ${formatUnknownClass(reason)}`),
    noInventory: () => new HttpError(404, `${missing}: ${missing}`),
    inventoryInUse: (reason) =>
      createConcurrentUpdateError(`Unable to delete inventory of class ${name}: ${formatInventoryInUse(reason)}`),
  };
  await withErrorMap(errorMap, async () => {
    requireClasses(await call.getFleet(), [{ resourceClass: name }], []);
    await call.execute(deleteInventory({ providerId: id, resourceClass: name }));
  });
  return NO_CONTENT;
}

export async function removeInventories(call: Call): Promise<Reply> {
  const { id } = await call.requirePathProvider();
  const errorMap: ErrorMap = { inventoryInUse: (reason) => createInventoryInUseError(reason, '') };
  await withErrorMap(errorMap, () => call.execute(updateProvider({ id, inventories: [] }, 'always')));
  return NO_CONTENT;
}
