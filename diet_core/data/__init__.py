"""Read pictures, class names and data sets, and make an unlearning task of them."""
