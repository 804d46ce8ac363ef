import { useSyncExternalStore } from 'react';
import { Notifier } from './notifier.ts';

export type Theme = 'light' | 'dark';

const STORAGE_KEY = 'berth-theme';
const darkPreference = matchMedia('(prefers-color-scheme: dark)');
const notifier = new Notifier();

function getSystemTheme(): Theme {
  return darkPreference.matches ? 'dark' : 'light';
}

function getTheme(): Theme {
  return (localStorage.getItem(STORAGE_KEY) as Theme | null) ?? getSystemTheme();
}

function applyTheme(): void {
  document.documentElement.dataset.theme = getTheme();
  notifier.notify();
}

/** Selecting the system's theme deletes the override, so that the page follows the system again. */
export function setTheme(theme: Theme): void {
  if (theme === getSystemTheme()) localStorage.removeItem(STORAGE_KEY);
  else localStorage.setItem(STORAGE_KEY, theme);
  applyTheme();
}

export function useTheme(): Theme {
  return useSyncExternalStore(notifier.subscribe, getTheme);
}

darkPreference.addEventListener('change', applyTheme);
applyTheme();
