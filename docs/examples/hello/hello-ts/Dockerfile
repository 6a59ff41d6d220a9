FROM node:22-slim
WORKDIR /app
COPY package.json tsconfig.json app.ts ./
RUN npm install && npm run build && npm prune --omit=dev
USER 1000
CMD ["node", "app.js"]
