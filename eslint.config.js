import js from '@eslint/js';
import globals from 'globals';
import ts from 'typescript-eslint';

// A layer may import only the layers before it.
const LAYERS = ['rules', 'manifests', 'runtime', 'cluster', 'admission', 'controller', 'tls', 'commands'];

function importRules(layer, index) {
  const patterns = LAYERS.slice(index + 1).map((later) => ({
    group: [`../**/${later}/*`],
    message: `src/${layer} may not depend on src/${later}.`,
  }));
  if (layer !== 'cluster') {
    patterns.push({ group: ['@kubernetes/*'], message: 'Only src/cluster talks to Kubernetes.' });
  }
  if (layer === 'rules') {
    patterns.push({ regex: '^(?!\\./|node:crypto$)', message: 'Rules are pure: they import only each other.' });
  }
  return { files: [`src/${layer}/**`], rules: { 'no-restricted-imports': ['error', { patterns }] } };
}

export default ts.config(
  { ignores: ['dist', '.tools'] },
  js.configs.recommended,
  ts.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { rules: { '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }] } },
  {
    files: ['src/**'],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }],
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
      complexity: ['error', { max: 20, variant: 'modified' }],
      'max-depth': ['error', 4],
      'max-lines': ['error', 300],
    },
  },
  {
    files: ['src/rules/**'],
    rules: {
      'no-restricted-globals': ['error', 'process', 'console', 'setTimeout', 'fetch'],
      'no-restricted-properties': [
        'error',
        { object: 'Date', property: 'now' },
        { object: 'Math', property: 'random' },
      ],
    },
  },
  LAYERS.map(importRules),
);
