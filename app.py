"""Start DIET Lab: python app.py"""

from app.server import build, serve

demo = build()

if __name__ == "__main__":
    serve(demo)
