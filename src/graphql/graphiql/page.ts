import { EXAMPLES } from './examples.ts';

const HEADERS_PLACEHOLDER = 'headers of every request';

/**
 * Moves the token from the URL's fragment, which browsers never send, to the tab's session storage.
 * The expression evaluates to the headers of each request.
 */
const HEADERS_SCRIPT = `(() => {
  const fragmentToken = new URLSearchParams(location.hash.slice(1)).get('token');
  if (fragmentToken) {
    sessionStorage.setItem('berth-token', fragmentToken);
    history.replaceState(null, '', location.pathname + location.search);
  }
  const token = sessionStorage.getItem('berth-token');
  return token ? { Authorization: 'Bearer ' + token } : {};
})()`;

/** GraphiQL's tabs otherwise move between mousedown and mouseup, and no click event fires. */
const STATIC_TABS_STYLE = '<style>.graphiql-tab { transform: none !important }</style>';

/** Without a stored query, GraphiQL opens a blank tab on each later visit. */
const DEFAULT_QUERY_SCRIPT = `<script>localStorage['graphiql:query'] ??= ${JSON.stringify(EXAMPLES[0])}</script>`;

/** Returns GraphiQL as a single page that loads no external resource. */
export async function renderGraphiQL(): Promise<string> {
  // Imported lazily, because the module is many megabytes.
  const { renderGraphiQL: render } = await import('@graphql-yoga/render-graphiql');
  const placeholder = { [HEADERS_PLACEHOLDER]: '' };
  const defaultTabs = EXAMPLES.map((query) => ({ query }));
  return render({ title: 'Berth', defaultTabs, defaultEditorToolsVisibility: false, additionalHeaders: placeholder })
    .replace(JSON.stringify(placeholder), () => HEADERS_SCRIPT)
    .replace('<div id="root">', (root) => STATIC_TABS_STYLE + DEFAULT_QUERY_SCRIPT + root);
}
