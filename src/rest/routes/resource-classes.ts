import { createName, deleteName, renameName } from '../../commands/names.ts';
import { type Call, createJsonReply, NO_CONTENT, type Reply, requireName } from '../call.ts';
import { type ErrorMap, HttpError, withErrorMap } from '../errors.ts';
import { listNames } from '../names.ts';
import { getResourceClassSchema } from '../schemas.ts';

function getClassPath(name: string): string {
  return `/resource_classes/${name}`;
}

function formatClass({ service }: Call, name: string): object {
  return { name, links: [{ rel: 'self', href: service.basePath + getClassPath(name) }] };
}

export async function listClasses(call: Call): Promise<Reply> {
  const names = listNames(await call.getFleet(), 'resourceClass');
  return createJsonReply({ resource_classes: names.map((name) => formatClass(call, name)) }, Date.now());
}

export async function getClass(call: Call): Promise<Reply> {
  return createJsonReply(formatClass(call, call.params.name), await requireName(call, 'resourceClass'));
}

export async function createClass(call: Call): Promise<Reply> {
  const { name } = call.parseBody(getResourceClassSchema);
  if (await call.execute(createName('resourceClass', { name }))) return { status: 201, location: getClassPath(name) };
  throw new HttpError(409, `Conflicting resource class already exists: ${name}`);
}

export async function putClass(call: Call): Promise<Reply> {
  if (!call.version.putCreatesClass) return renameClass(call);
  const { name } = call.validateBody(getResourceClassSchema, { name: call.params.name });
  const isNew = await call.execute(createName('resourceClass', { name }));
  return { status: isNew ? 201 : 204, location: getClassPath(name) };
}

async function renameClass(call: Call): Promise<Reply> {
  const { name } = call.params;
  const { name: newName } = call.parseBody(getResourceClassSchema);
  await requireName(call, 'resourceClass');
  if (newName !== name) {
    const errorMap: ErrorMap = {
      notCustom: () => new HttpError(400, `Cannot update standard resource class ${name}`),
      duplicateName: () => new HttpError(409, `Resource class already exists: ${newName}`),
      nameInUse: () => new HttpError(409, `Cannot rename resource class ${name}. Class is in use in inventory.`),
    };
    await withErrorMap(errorMap, () => call.execute(renameName('resourceClass', { name, newName })));
  }
  return createJsonReply(formatClass(call, newName));
}

export async function deleteClass(call: Call): Promise<Reply> {
  const { name } = call.params;
  await requireName(call, 'resourceClass');
  const preface = 'Error in delete resource class: Cannot delete';
  const errorMap: ErrorMap = {
    notCustom: () => new HttpError(400, `${preface} standard resource class ${name}.`),
    nameInUse: () => new HttpError(409, `${preface} resource class ${name}. Class is in use in inventory.`),
  };
  await withErrorMap(errorMap, () => call.execute(deleteName('resourceClass', { name })));
  return NO_CONTENT;
}
