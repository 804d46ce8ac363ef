// Saves a screenshot of each view of the console, on the demo fleet and then with 10,000 more hosts.
// Run: node test/browser/screenshots.ts DIRECTORY [FILE_NAME_PATTERN]
import { join } from 'node:path';
import { addHosts, createTenantToken, DESKTOP_LIGHT, PHONE_DARK, showView, VIEWS } from './console-fixtures.ts';
import { launchChromium, openPage, runNpmStart } from './support.ts';

const MAX_HEIGHT_PX = 2400;

const [outputDirectory = '.', pattern = ''] = process.argv.slice(2);
const paths = {
  ...Object.fromEntries(Object.entries(VIEWS).map(([name, { path }]) => [name, path])),
  racks: '/fleet?groupBy=rack',
};

await using server = await runNpmStart('--demo');
await using browser = await launchChromium();
const variants = {
  light: { token: server.adminToken, options: DESKTOP_LIGHT },
  dark: { token: server.adminToken, options: { ...DESKTOP_LIGHT, colorScheme: 'dark' } },
  phone: { token: server.adminToken, options: PHONE_DARK },
  tenant: { token: (await createTenantToken(server)).secret, options: DESKTOP_LIGHT },
} as const;

async function saveScreenshots(fleetName: string): Promise<void> {
  for (const [variant, { token, options }] of Object.entries(variants)) {
    const { page } = await openPage(browser, server.origin, options);
    await page.goto(`${server.origin}/#token=${token}`);
    for (const [name, path] of Object.entries(paths)) {
      const fileName = `${fleetName}-${variant}-${name}.png`;
      if (!fileName.match(pattern)) continue;
      await page.setViewportSize(options.viewport);
      await showView(page, path);
      await page.waitForTimeout(300);
      await page.locator('[aria-busy]').first().waitFor({ state: 'detached' });
      // Unlike `fullPage`, this extends the sidebar too.
      const { height } = (await page.locator('body').boundingBox())!;
      await page.setViewportSize({ ...options.viewport, height: Math.min(Math.ceil(height), MAX_HEIGHT_PX) });
      await page.screenshot({ path: join(outputDirectory, fileName) });
    }
    await page.close();
  }
}

await saveScreenshots('demo');
await addHosts(server, 10_000, 1);
await saveScreenshots('large');
