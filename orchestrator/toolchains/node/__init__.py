"""JavaScript and TypeScript: npm, pnpm, Yarn and Bun."""
