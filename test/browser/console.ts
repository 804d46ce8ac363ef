// Drives the console in Chromium, on the fleet of `npm start -- --demo`. The tests share one server, and run in order.
// Run: node test/browser/console.ts
import assert from 'node:assert/strict';
import { after, afterEach, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { AxeBuilder } from '@axe-core/playwright';
import type { BrowserContextOptions, Locator, Page, WebSocketRoute } from 'playwright-core';
import { createTemporaryDirectory } from '../support/processes.ts';
import {
  addHosts,
  createTenantToken,
  DESKTOP_LIGHT,
  GPU_5_PATH,
  PHONE_DARK,
  showView,
  TENANT_PROJECT,
  VIEWS,
} from './console-fixtures.ts';
import { launchChromium, openPage, runNpmStart } from './support.ts';

const TIMEOUT_MS = 30_000;

const [server, browser] = await Promise.all([runNpmStart('--demo'), launchChromium()]);
const tabs: { page: Page; failures: string[] }[] = [];

after(() => Promise.all([browser.close(), server[Symbol.asyncDispose]()]));
afterEach(async () => {
  const closedTabs = tabs.splice(0);
  const failures = closedTabs.flatMap((tab) => tab.failures);
  await Promise.all(closedTabs.map(({ page }) => page.context().close()));
  assert.deepEqual(failures, []);
});

/** Opens a tab. A console error or warning fails the test, unless it matches `expectedError`. */
async function openTab(
  origin: string,
  options: BrowserContextOptions = DESKTOP_LIGHT,
  expectedError?: RegExp,
): Promise<Page> {
  const { page, failures } = await openPage(browser, origin, options);
  tabs.push({ page, failures });
  page.setDefaultTimeout(TIMEOUT_MS);
  page.on('console', (message) => {
    if (['error', 'warning'].includes(message.type()) && !expectedError?.test(message.text()))
      failures.push(message.text());
  });
  return page;
}

async function openConsole(path: string, token = server.adminToken, options?: BrowserContextOptions): Promise<Page> {
  const page = await openTab(server.origin, options);
  await page.goto(`${server.origin}${path}#token=${token}`);
  await page.getByText('Live', { exact: true }).waitFor();
  return page;
}

/** Waits until the rendered text of `scope` matches `expected`, and returns that text. */
async function waitForText(scope: Locator, expected: RegExp): Promise<string> {
  for (const deadline = Date.now() + TIMEOUT_MS; ; await sleep(25)) {
    const text = await scope.innerText();
    if (expected.test(text)) return text;
    if (Date.now() > deadline) assert.match(text, expected);
  }
}

async function assertAccessible(page: Page): Promise<void> {
  // The legacy mode omits a second tab, which only cross-origin frames need.
  const { violations } = await new AxeBuilder({ page })
    .setLegacyMode()
    .options({ resultTypes: ['violations'] })
    .analyze();
  const seriousViolations = violations.filter(({ impact }) => impact === 'serious' || impact === 'critical');
  assert.deepEqual(
    seriousViolations.map(({ id, nodes }) => `${page.url()} ${id}: ${nodes[0]?.html}`),
    [],
  );
}

/** Shows a view, waits until it has loaded, checks it, and returns its text. */
async function checkView(page: Page, path: string, expected: RegExp): Promise<string> {
  await showView(page, path);
  await waitForText(page.locator('main'), expected);
  await page.locator('[aria-busy]').first().waitFor({ state: 'detached' });
  assert.deepEqual(await page.getByRole('alert').allInnerTexts(), [], path);
  const pageWidth = await page.locator('html').evaluate((element: any) => element.scrollWidth);
  assert.ok(pageWidth <= page.viewportSize()!.width, `${path} is ${pageWidth} px wide`);
  await assertAccessible(page);
  return page.locator('main').innerText();
}

/** Clicks the button `name` within `scope`, and confirms its dialog. */
async function confirmOperation(scope: Locator, name: string, reason?: string): Promise<void> {
  await scope.getByRole('button', { name, exact: true }).first().click();
  const dialog = scope.page().getByRole('dialog');
  if (reason) await dialog.getByLabel('Reason').fill(reason);
  await dialog.getByRole('button', { name }).click();
  await dialog.waitFor({ state: 'detached' });
}

function getRow(page: Page, name: string): Locator {
  return page.getByRole('row').filter({ has: page.getByText(name, { exact: true }) });
}

async function fetchConsumer(id: string): Promise<any> {
  const query = 'query($id: ID!) { consumer(id: $id) { host { name } move { destination { name } } } }';
  return (await server.execute(query, { id })).consumer;
}

function scheduleConsumer(id: string): Promise<unknown> {
  const input = { consumer: { id, projectId: TENANT_PROJECT, userId: 'user' }, request: { query: 'resources=VCPU:1' } };
  return server.execute('mutation($input: ScheduleInput!) { schedule(input: $input) { errors { message } } }', {
    input,
  });
}

for (const [variant, options] of Object.entries({
  'on a desktop, in light': DESKTOP_LIGHT,
  'on a phone, in dark': PHONE_DARK,
})) {
  test(`an admin sees every view ${variant}`, async () => {
    const page = await openConsole('/', server.adminToken, options);
    assert.equal(page.url(), `${server.origin}/console/`);
    for (const { path, admin } of Object.values(VIEWS)) await checkView(page, path, admin);
  });
}

test("a tenant sees its own project's views, and no others", async () => {
  const page = await openConsole('/', (await createTenantToken(server)).secret);
  const links = await page.getByRole('navigation').getByRole('link').allInnerTexts();
  assert.deepEqual(links, ['Overview', 'Consumers', 'Queues', 'Request', 'Usage', 'History']);
  for (const { path, tenant } of Object.values(VIEWS)) {
    if (!tenant) {
      await showView(page, path);
      await waitForText(page.locator('main'), /^Not permitted/);
      continue;
    }
    const text = await checkView(page, path, tenant);
    assert.doesNotMatch(text, /analytics|research|builds|etl-|sweep-|pretrain|finetune/, path);
  }
  await checkView(page, '/consumers/detail?id=etl-1', /No consumer has this id/);
});

test('a first start shows empty states, also with the Placement API at the root', async () => {
  await using emptyServer = await runNpmStart('--data-dir', createTemporaryDirectory(), '--placement-path', '/');
  const page = await openTab(emptyServer.origin);
  await page.goto(`${emptyServer.origin}/#token=${emptyServer.adminToken}`);
  for (const [path, expected] of Object.entries({
    '/': /no inventory yet.*Nothing was allocated.*0 more would fit.*There are no hosts.*No item is waiting/s,
    '/fleet': /No host matches/,
    [GPU_5_PATH]: /No provider has this id/,
    '/consumers': /No consumer matches/,
    '/queues': /There are no queues.*There is no reservation/s,
    '/request': /There is no candidate/,
    '/moves': /No move is in progress/,
    '/policies': /There are no policies/,
    '/usage': /Nothing was allocated/,
    '/history?kind=PROVIDER': /No change matches/,
    '/unknown': /No view has this URL/,
  })) {
    await showView(page, path);
    await waitForText(page.locator('main'), expected);
  }
  await page.close();
});

test('signing in needs a valid token, and revoking it signs out', async () => {
  const { secret, token } = await createTenantToken(server);
  const page = await openTab(server.origin, DESKTOP_LIGHT, /401/);
  await page.goto(`${server.origin}/console/queues`);
  await page.getByLabel('Token').fill('invalid');
  await page.keyboard.press('Enter');
  await waitForText(page.getByRole('alert'), /The token is invalid/);
  await assertAccessible(page);
  await page.getByLabel('Token').fill(secret);
  await page.keyboard.press('Enter');
  await page.getByText('ranker', { exact: true }).waitFor();
  await server.execute('mutation($id: ID!) { revokeToken(input: { id: $id }) { errors { message } } }', token);
  await page.getByLabel('Token').waitFor();
});

test('the request editor takes both syntaxes, keeps them in the URL, and shows errors', async () => {
  const page = await openConsole('/console/consumers/detail?id=search');
  const main = page.locator('main');
  await page.getByRole('link', { name: 'Open in the request editor' }).click();
  await waitForText(main, /CUSTOM_GPU_A100.*There is no candidate/s);
  await page.getByRole('link', { name: 'A GPU and CPUs on one NUMA node' }).click();
  await waitForText(main, /_gpu\s+gpu-1-gpu0/);
  await page.getByLabel('Request').fill('resources=VCUP:1');
  await page.keyboard.press('Control+Enter');
  await waitForText(page.getByRole('alert'), /VCUP/);
  await page.goBack();
  await page.reload();
  await waitForText(main, /_gpu\s+gpu-1-gpu0/);

  await showView(page, '/');
  await page.getByLabel('Request').fill('resources=PGPU:1');
  await page.getByRole('button', { name: 'Count' }).click();
  await waitForText(main, /\b24 more would fit/);
});

test('changes appear live, and rows keep their positions under the pointer', async () => {
  const page = await openConsole('/console/consumers?label=app=orders-db');
  await getRow(page, 'orders-db-2').hover();
  const position = await getRow(page, 'orders-db-2').boundingBox();
  await server.execute('mutation { release(input: { consumerIds: ["orders-db-1"] }) { errors { message } } }');
  await waitForText(page.locator('main'), /\b2 consumers/);
  assert.deepEqual(await getRow(page, 'orders-db-2').boundingBox(), position);
  await page.mouse.move(0, 0);
  await getRow(page, 'orders-db-1').waitFor({ state: 'detached' });

  const id = '<img src=x>/../%41 &?#';
  await showView(page, '/history');
  await getRow(page, 'orders-db-1').waitFor();
  await scheduleConsumer(id);
  await page.getByRole('button', { name: 'Show new changes' }).waitFor();
  assert.equal(await getRow(page, id).count(), 0);
  await page.getByRole('button', { name: 'Show new changes' }).click();
  await getRow(page, id).waitFor();
  await showView(page, `/consumers?project=${TENANT_PROJECT}`);
  await page.getByRole('link', { name: id }).click();
  await waitForText(page.locator('main'), /^<img src=x>\/\.\.\/%41 &\?#\n.*Mappings/s);
});

test('it shows a loading state, reports a disconnection, and catches up', async () => {
  const page = await openTab(server.origin, DESKTOP_LIGHT, /ERR_FAILED/);
  const sockets: WebSocketRoute[] = [];
  await page.routeWebSocket(/graphql/, (socket) => void sockets.push(socket, socket.connectToServer()));
  const loading = Promise.withResolvers<void>();
  let isReachable = true;
  await page.route('**/graphql', async (route) => {
    if (route.request().postDataJSON().operationName === 'Consumers') await loading.promise;
    await (isReachable ? route.continue() : route.abort());
  });
  await page.goto(`${server.origin}/console/consumers#token=${server.adminToken}`);
  await page.getByText('Live', { exact: true }).waitFor();
  await page.getByText('Loading').waitFor({ state: 'attached' });
  loading.resolve();
  await getRow(page, 'etl-1').waitFor();

  isReachable = false;
  await Promise.all(sockets.map((socket) => socket.close({ code: 1001 })));
  await waitForText(page.getByRole('alert'), /Disconnected/);
  assert.ok(await getRow(page, 'etl-1').isVisible());
  await scheduleConsumer('created-while-disconnected');
  isReachable = true;
  await getRow(page, 'created-while-disconnected').waitFor();
  await page.getByRole('alert').waitFor({ state: 'detached' });
});

test('a release asks first, and works by keyboard', async () => {
  const page = await openConsole('/console/consumers?id=runner-2');
  await getRow(page, 'runner-2').getByRole('link').first().focus();
  for (const key of ['Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
  await waitForText(page.getByRole('dialog'), /Release runner-2\?/);
  await assertAccessible(page);
  // The initial focus is on Cancel.
  await page.keyboard.press('Enter');
  await page.getByRole('dialog').waitFor({ state: 'detached' });
  assert.ok(await fetchConsumer('runner-2'));
  await page.keyboard.press('Enter');
  await page.getByRole('dialog').waitFor();
  for (const key of ['Tab', 'Enter']) await page.keyboard.press(key);
  await waitForText(page.locator('main'), /\b0 consumers/);
  assert.equal(await fetchConsumer('runner-2'), null);
});

test('an admin cordons a host, drains it, and aborts and finishes moves', async () => {
  const page = await openConsole('/console/fleet');
  const main = page.locator('main');
  await page.getByLabel('Search').fill('compute-10');
  await waitForText(main, /\b1 host\n/);
  await page.getByRole('link', { name: 'compute-10' }).click();
  await confirmOperation(main, 'Cordon', 'Disk replacement');
  await waitForText(main, /Cordoned: Disk replacement/);

  await page.getByRole('link', { name: 'Preview a drain' }).click();
  const plannedRow = page.getByRole('table', { name: 'Before and after' }).getByRole('row', { name: 'compute-10' });
  await waitForText(plannedRow, /[1-9]\d of 64\s+0%\s+0 of 64/);
  const stage = page.getByRole('region', { name: 'Stage 1', exact: true });
  const [abortedId, finishedId] = await stage.locator('td:first-child a').allInnerTexts();
  await confirmOperation(stage, 'Start stage 1');
  const inProgress = page.getByRole('region', { name: 'In progress', exact: true });
  const abortedRow = inProgress.getByRole('row').filter({ has: page.getByText(abortedId!, { exact: true }) });
  await confirmOperation(abortedRow, 'Abort');
  await page.mouse.move(0, 0);
  await abortedRow.waitFor({ state: 'detached' });
  const { destination } = (await fetchConsumer(finishedId!)).move;
  await confirmOperation(inProgress, 'Finish all');
  assert.deepEqual(await fetchConsumer(abortedId!), { host: { name: 'compute-10' }, move: null });
  assert.deepEqual(await fetchConsumer(finishedId!), { host: destination, move: null });
});

test('a stale plan is refused in its dialog', async () => {
  const page = await openConsole('/console/moves?objective=drain&argument=compute-12');
  const stage = page.getByRole('region', { name: 'Stage 1', exact: true });
  await stage.getByRole('button', { name: 'Start stage 1' }).click();
  const [releasedId, otherId] = await stage.locator('td:first-child a').allInnerTexts();
  await server.execute('mutation($id: ID!) { release(input: { consumerIds: [$id] }) { releasedIds } }', {
    id: releasedId,
  });
  await page.getByRole('dialog').getByRole('button', { name: 'Start stage 1' }).click();
  await waitForText(page.getByRole('dialog').getByRole('alert'), new RegExp(releasedId!));
  assert.equal((await fetchConsumer(otherId!)).move, null);
});

test('an admin cordons a device, rolls a policy back, and withdraws a gang', async () => {
  const page = await openConsole(`/console${GPU_5_PATH}`);
  const device = page.getByRole('group', { name: 'gpu-5-nic0' });
  await confirmOperation(device, 'Cordon', 'Link errors');
  await confirmOperation(device, 'Uncordon');
  await device.getByRole('button', { name: 'Cordon', exact: true }).waitFor();
  await showView(page, '/policies?name=storefront');
  await confirmOperation(page.locator('main'), 'Roll back');
  await waitForText(page.locator('main'), /3 Current/);
  await showView(page, '/queues');
  await confirmOperation(getRow(page, 'finetune-1'), 'Withdraw');
  await waitForText(page.locator('main'), /2 waiting items/);
});

test('the map of 10,000 hosts has a small DOM, and works by pointer and by keyboard', async () => {
  await addHosts(server, 10_000, 50);
  const page = await openConsole('/console/fleet');
  const main = page.locator('main');
  await checkView(page, '/fleet', /10,026 hosts/);
  const elementCount = await main.locator('*').count();
  assert.ok(elementCount < 300, `${elementCount} elements`);
  await page.getByRole('application', { name: 'hall-1' }).hover({ position: { x: 3, y: 3 } });
  await waitForText(main, /node-0\s+1 of 64/);
  await page.mouse.move(0, 0);

  await page.getByLabel('State').selectOption('Cordoned');
  await waitForText(main, /\b122 hosts/);
  await page.getByLabel('State').selectOption('Any');
  await page.getByLabel('Group by').selectOption('rack');
  await page.getByRole('application', { name: 'rack 101' }).focus();
  for (const key of ['ArrowRight', 'ArrowDown', 'Enter']) await page.keyboard.press(key);
  await waitForText(page.getByRole('heading', { level: 1 }), /^node-51$/);
});
