import '@fontsource-variable/inter';
import './styles/base.css';
import './styles/layout.css';
import './styles/controls.css';
import './styles/data.css';
import { StrictMode } from 'react';
import { createRoot } from 'react-dom/client';
import { Provider } from 'urql';
import { Router } from 'wouter';
import { client } from './api/client.ts';
import { importFragmentToken } from './api/token.ts';
import { App } from './app/app.tsx';
import { BASE_PATH } from './utils/urls.ts';

importFragmentToken();
// Opening a URL that differs only in its fragment does not load the page again.
addEventListener('hashchange', () => importFragmentToken() && location.reload());
if (location.pathname === '/') history.replaceState(null, '', `${BASE_PATH}/${location.search}`);

createRoot(document.getElementById('root') as HTMLElement).render(
  <StrictMode>
    <Router base={BASE_PATH}>
      <Provider value={client}>
        <App />
      </Provider>
    </Router>
  </StrictMode>,
);
